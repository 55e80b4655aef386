//! What PostgreSQL's catalog says of a table.

use std::sync::Arc;

use nats_sink_storage::sql::{Connection, DbError, Description, Dialect, StoredColumn};
use nats_sink_storage::table::TableName;
use nats_sink_storage::table::fields::Value;

use super::PostgresConnection;
use super::shape::Shape;
use crate::postgres::dialect::PostgresDialect;
use crate::postgres::types::{BaseType, Slot};

/// The table `t`, with its partitions and other heirs, and the tables under it if it is a view.
const FAMILY: &str = "WITH RECURSIVE family(oid) AS (SELECT t.oid UNION SELECT member \
    FROM family, LATERAL (SELECT inhrelid FROM pg_inherits WHERE inhparent = family.oid UNION ALL \
    SELECT refobjid FROM pg_rewrite r JOIN pg_depend ON classid = 'pg_rewrite'::regclass \
    AND objid = r.oid AND refclassid = 'pg_class'::regclass \
    WHERE ev_class = family.oid AND ev_type = '1') members(member))";
/// Each column, with the type that is beneath all its domains and one array.
const COLUMNS: &str = "WITH RECURSIVE layers AS ( \
    SELECT attnum AS number, atttypid AS base, atttypmod AS modifier, false AS is_list, 0 AS depth \
    FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped \
    UNION ALL SELECT number, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, \
    CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, is_list OR typtype <> 'd', depth + 1 \
    FROM layers JOIN pg_type ON oid = base \
    AND (typtype = 'd' OR typinput = 'array_in'::regproc AND NOT is_list)) \
    SELECT DISTINCT ON (attnum) attname, format_type(atttypid, atttypmod), \
    format_type(base, modifier), format_type(base, -1), b.typname, b.typtype::text, is_list, \
    attnotnull OR own.typnotnull, coalesce(pg_get_expr(adbin, adrelid), own.typdefault), \
    attidentity::text, attgenerated <> '', \
    b.typname IN ('citext', 'bpchar') OR EXISTS (SELECT FROM pg_collation c \
    WHERE NOT collisdeterministic AND (c.oid = attcollation OR EXISTS (SELECT FROM pg_index, \
    unnest(indkey::int2[], indcollation::oid[]) AS part(number, sorting) WHERE indrelid = attrelid \
    AND indisunique AND part.number = attnum AND part.sorting = c.oid))), \
    (b.typtype <> 'b' OR b.typcategory = 'G') \
    AND NOT EXISTS (SELECT FROM pg_enum WHERE enumtypid = b.oid AND enumlabel = '') \
    FROM layers JOIN pg_type b ON b.oid = base \
    JOIN pg_attribute ON attrelid = to_regclass($1) AND attnum = layers.number \
    JOIN pg_type own ON own.oid = atttypid \
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum ORDER BY attnum, depth DESC";
const KEYS: &str = "SELECT indexrelid::bigint, attname FROM pg_index JOIN pg_attribute \
    ON attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) \
    WHERE indrelid = to_regclass($1) AND indisunique AND indimmediate AND indisvalid \
    AND indpred IS NULL AND indexprs IS NULL ORDER BY 1";
/// Selects a rule that replaces an insert into `t`. The server counts its rows as if they were ours.
const DIVERTING_RULE: &str = "SELECT min(rulename::text) FROM pg_rewrite \
    WHERE ev_class = t.oid AND ev_type = '3' AND is_instead AND ev_enabled <> 'D'";

/// Whether some policy of `t` can let our account insert a row.
const HAS_POLICY: &str = "EXISTS (SELECT FROM pg_policy, unnest(polroles) roles(role) \
    WHERE polrelid = t.oid AND polpermissive AND polcmd IN ('*', 'a') \
    AND CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END)";

/// Selects the name of a member of the family whose rows a crash takes.
fn non_durable_member() -> String {
    format!(
        "{FAMILY} SELECT min(relname::text) FROM family JOIN pg_class USING (oid) \
         WHERE relpersistence <> 'p'"
    )
}

/// Changes whenever the catalog's rows for the table `t`, its columns, keys or rules do.
fn version(has_children: bool, may_have_rules: bool) -> String {
    // A table's first rule or child changes `t.xmin`, so until then these need not be planned.
    let rules = may_have_rules.then(|| format!(", ({DIVERTING_RULE})"));
    let children = has_children.then(|| format!(", ({})", non_durable_member()));
    format!(
        "concat_ws(' ', t.oid, t.xmin, row_security_active(t.oid), \
         (SELECT sum(xmin::text::bigint) FROM pg_attribute WHERE attrelid = t.oid), \
         (SELECT sum(xmin::text::bigint) FROM pg_index \
         WHERE indrelid = t.oid AND indisunique AND indisvalid){}{})",
        rules.unwrap_or_default(),
        children.unwrap_or_default()
    )
}

/// `name` is the table's, quoted.
pub(super) fn version_query(name: &str, shape: &Shape) -> String {
    let literal = name.replace('\\', "\\\\").replace('\'', "''");
    format!(
        "SELECT {} AS version FROM pg_class t WHERE t.oid = E'{literal}'::regclass",
        version(shape.has_children, !shape.is_plain)
    )
}

fn facts_query() -> String {
    // The bits of `tgtype` say INSERT and FOR EACH ROW, and then BEFORE or INSTEAD OF. The bit of
    // `pg_relation_is_updatable` says INSERT.
    format!(
        "SELECT CASE WHEN has_children THEN {} ELSE {} END, has_children, relpersistence::text, \
         ({}), relkind = 'v', pg_relation_is_updatable(t.oid, true) & 8 = 8, \
         row_security_active(t.oid), {HAS_POLICY}, \
         EXISTS ({FAMILY} SELECT FROM family JOIN pg_trigger ON tgrelid = family.oid \
         WHERE tgtype & 5 = 5 AND tgtype & 66 <> 0 AND tgenabled <> 'D'), ({DIVERTING_RULE}), \
         relkind = 'r' AND NOT (has_children OR relhastriggers OR relhasrules OR relrowsecurity) \
         FROM pg_class t, LATERAL (SELECT relhassubclass OR relkind = 'v') it(has_children) \
         WHERE t.oid = to_regclass($1)",
        version(true, true),
        version(false, true),
        non_durable_member()
    )
}

pub(super) fn is_true(value: &Value) -> bool {
    *value == Value::Boolean(true)
}

fn non_durable(persistence: &Value, member: &Value, is_view: bool) -> Option<String> {
    Some(match persistence.as_str()? {
        "u" => "is UNLOGGED".into(),
        "t" => "is temporary".into(),
        _ if is_view => format!("is a view of the UNLOGGED table {}", member.as_str()?),
        _ => format!("has the UNLOGGED partition {}", member.as_str()?),
    })
}

fn refusal(takes_inserts: &Value, lacks_policy: bool, rule: &Value) -> Option<String> {
    if let Some(rule) = rule.as_str() {
        return Some(format!(
            "has the rule {rule}, which does something else instead of an insert; drop the rule, \
             or name the table that is to hold the rows"
        ));
    }
    if !is_true(takes_inserts) {
        let advice = "is a view or the like that takes no insert; give it an INSTEAD OF trigger, \
                      or name the table that is to hold the rows";
        return Some(advice.into());
    }
    lacks_policy.then(|| {
        "has row-level security, and no policy that lets this account insert; add one, or give \
         the account BYPASSRLS"
            .into()
    })
}

/// From a row of [`COLUMNS`].
fn column(row: &[Value], has_trigger: bool) -> (StoredColumn, Slot) {
    let text = |at: usize| row[at].as_str().unwrap_or_default();
    let base = BaseType {
        sized: text(2),
        bare: text(3),
        name: text(4),
        class: text(5),
    };
    let (is_list, default, identity) = (is_true(&row[6]), row[8].as_str(), text(9));
    let is_counter = !identity.is_empty() || default.is_some_and(|it| it.contains("nextval("));
    let column = StoredColumn {
        is_list,
        refuses_null: is_true(&row[7]) && !has_trigger,
        refuses_empty_text: is_true(&row[12]),
        has_default: is_counter || default.is_some(),
        default_varies: is_counter || default.is_some_and(StoredColumn::is_varying),
        is_counter,
        is_generated: is_true(&row[10]),
        compares_loosely: is_true(&row[11]),
        ..StoredColumn::from_row(row, |_| base.capacity())
    };
    (
        column,
        base.slot(text(0), text(1), is_list, identity == "a"),
    )
}

impl PostgresConnection {
    pub(super) async fn read_catalog(
        &mut self,
        table: &TableName,
    ) -> Result<Option<Shape>, DbError> {
        let name = [PostgresDialect.table_name(table).into()];
        // The version is read first, so a change between these queries shows at the next write.
        let facts = self.rows(&facts_query(), &name).await?;
        let Some(
            [
                version,
                has_children,
                persistence,
                member,
                is_view,
                takes_inserts,
                is_secured,
                has_policy,
                has_trigger,
                rule,
                is_plain,
            ],
        ) = facts.first().map(Vec::as_slice)
        else {
            return Ok(None);
        };
        let columns = self.rows(COLUMNS, &name).await?;
        let columns = columns.iter().map(|row| column(row, is_true(has_trigger)));
        let (columns, slots): (Vec<_>, Vec<_>) = columns.unzip();
        let Some(found) = Description::of(columns, &self.rows(KEYS, &name).await?) else {
            return Ok(None);
        };
        let (is_view, is_secured) = (is_true(is_view), is_true(is_secured));
        let description = Description {
            non_durable: non_durable(persistence, member, is_view),
            refusal: refusal(takes_inserts, is_secured && !is_true(has_policy), rule),
            version: version.to_text().unwrap_or_default(),
            ..if is_view { found.of_a_view() } else { found }
        };
        Ok(Some(Shape {
            description: Arc::new(description),
            has_children: is_true(has_children),
            is_secured,
            is_plain: is_true(is_plain),
            slots,
        }))
    }
}
