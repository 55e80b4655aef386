//! What PostgreSQL's catalog says of a table.

use nats_sink_storage::sql::{Connection, DbError, Description, Dialect, StoredColumn};
use nats_sink_storage::table::TableName;
use nats_sink_storage::table::fields::{FieldType, Value};

use super::PostgresConnection;
use super::shape::{Shape, Slot};
use crate::postgres::dialect::{self, PostgresDialect};

/// The table `t`, with its partitions and other heirs.
const FAMILY: &str = "WITH RECURSIVE family(oid) AS (SELECT t.oid UNION \
    SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid)";
/// Each column, with the type that is beneath all its domains.
const COLUMNS: &str = "WITH RECURSIVE layers AS ( \
    SELECT attnum AS number, atttypid AS base, atttypmod AS modifier FROM pg_attribute \
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped UNION ALL \
    SELECT number, typbasetype, typtypmod FROM layers JOIN pg_type ON oid = base AND typtype = 'd') \
    SELECT attname, format_type(atttypid, atttypmod), format_type(base, modifier), \
    b.typtype = 'e', attnotnull OR own.typnotnull, \
    atthasdef OR attidentity <> '' OR own.typdefault IS NOT NULL, \
    b.typname IN ('citext', 'bpchar') OR EXISTS (SELECT FROM pg_collation c \
    WHERE NOT collisdeterministic AND (c.oid = attcollation OR EXISTS (SELECT FROM pg_index, \
    unnest(indkey::int2[], indcollation::oid[]) AS part(number, sorting) WHERE indrelid = attrelid \
    AND indisunique AND part.number = attnum AND part.sorting = c.oid))) \
    FROM layers JOIN pg_type b ON b.oid = base AND b.typtype <> 'd' \
    JOIN pg_attribute ON attrelid = to_regclass($1) AND attnum = layers.number \
    JOIN pg_type own ON own.oid = atttypid ORDER BY attnum";
const KEYS: &str = "SELECT indexrelid::bigint, attname FROM pg_index JOIN pg_attribute \
    ON attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) \
    WHERE indrelid = to_regclass($1) AND indisunique AND indimmediate AND indisvalid \
    AND indpred IS NULL AND indexprs IS NULL ORDER BY 1";
/// Selects a rule that replaces an insert into `t`. The server counts its rows as if they were ours.
const DIVERTING_RULE: &str = "SELECT min(rulename::text) FROM pg_rewrite \
    WHERE ev_class = t.oid AND ev_type = '3' AND is_instead AND ev_enabled <> 'D'";

/// Selects the name of a member of the family whose rows a crash takes.
fn non_durable_member() -> String {
    format!(
        "{FAMILY} SELECT min(relname::text) FROM family JOIN pg_class USING (oid) \
         WHERE relpersistence <> 'p'"
    )
}

/// Changes whenever the catalog's rows for the table `t`, its columns, keys or rules do.
fn version(has_children: bool) -> String {
    let children = has_children.then(|| format!(", ({})", non_durable_member()));
    format!(
        "concat_ws(' ', t.oid, t.xmin, \
         (SELECT sum(xmin::text::bigint) FROM pg_attribute WHERE attrelid = t.oid), \
         (SELECT sum(xmin::text::bigint) FROM pg_index \
         WHERE indrelid = t.oid AND indisunique AND indisvalid), \
         CASE WHEN t.relhasrules THEN ({DIVERTING_RULE}) END{})",
        children.unwrap_or_default()
    )
}

/// `name` is the table's, quoted.
pub(super) fn version_query(name: &str, has_children: bool) -> String {
    let literal = name.replace('\\', "\\\\").replace('\'', "''");
    format!(
        "SELECT {} AS version FROM pg_class t WHERE t.oid = E'{literal}'::regclass",
        version(has_children)
    )
}

fn facts_query() -> String {
    // The bits of `tgtype` say BEFORE, INSERT and FOR EACH ROW.
    format!(
        "SELECT CASE WHEN relhassubclass THEN {} ELSE {} END, relhassubclass, \
         relpersistence::text, ({}), relkind IN ('r', 'p', 'f'), row_security_active(t.oid), \
         EXISTS ({FAMILY} SELECT FROM family JOIN pg_trigger ON tgrelid = family.oid \
         WHERE tgtype & 7 = 7 AND tgenabled <> 'D'), ({DIVERTING_RULE}) \
         FROM pg_class t WHERE t.oid = to_regclass($1)",
        version(true),
        version(false),
        non_durable_member()
    )
}

pub(super) fn is_true(value: &Value) -> bool {
    *value == Value::Boolean(true)
}

fn non_durable(persistence: &Value, member: &Value) -> Option<String> {
    Some(match persistence.as_str()? {
        "u" => "is UNLOGGED".into(),
        "t" => "is temporary".into(),
        _ => format!("has the UNLOGGED partition {}", member.as_str()?),
    })
}

fn refusal(is_table: &Value, has_row_security: &Value, rule: &Value) -> Option<String> {
    if !is_true(is_table) {
        return Some("is a view or the like; name the table that is to hold the rows".into());
    }
    if let Some(rule) = rule.as_str() {
        return Some(format!(
            "has the rule {rule}, which does something else instead of an insert; drop the rule, \
             or name the table that is to hold the rows"
        ));
    }
    is_true(has_row_security).then(|| {
        "has row-level security, which can refuse rows and hide those that are stored; write as \
         its owner, or give this account BYPASSRLS"
            .into()
    })
}

impl PostgresConnection {
    pub(super) async fn read_catalog(
        &mut self,
        table: &TableName,
    ) -> Result<Option<(Description, Shape)>, DbError> {
        let name = [PostgresDialect.table_name(table).into()];
        // The version is read first, so a change between these queries shows at the next write.
        let facts = self.rows(&facts_query(), &name).await?;
        let Some(
            [
                version,
                has_children,
                persistence,
                member,
                is_table,
                is_secured,
                has_trigger,
                rule,
            ],
        ) = facts.first().map(Vec::as_slice)
        else {
            return Ok(None);
        };
        let (mut columns, mut slots) = (Vec::new(), Vec::new());
        for row in self.rows(COLUMNS, &name).await? {
            let [_, _, base, is_enum, not_null, has_default, is_loose] = row.as_slice() else {
                continue;
            };
            let base = base.as_str().unwrap_or_default();
            let column = StoredColumn {
                holds: dialect::holds(base).or(is_true(is_enum).then_some(FieldType::Text)),
                compares_loosely: is_true(is_loose),
                refuses_null: is_true(not_null) && !is_true(has_trigger),
                has_default: is_true(has_default),
                ..StoredColumn::from_row(&row, |_| None)
            };
            slots.push(Slot::new(&column, base));
            columns.push(column);
        }
        let shape = Shape {
            version: version.to_text().unwrap_or_default(),
            has_children: is_true(has_children),
            slots,
        };
        let description = Description::of(columns, &self.rows(KEYS, &name).await?);
        let description = description.map(|description| Description {
            non_durable: non_durable(persistence, member),
            refusal: refusal(is_table, is_secured, rule),
            version: shape.version.clone(),
            ..description
        });
        Ok(description.zip(Some(shape)))
    }
}
