//! The statements and types of PostgreSQL.

use nats_sink_storage::sql::{Capacity, Dialect, StoredColumn, join};
use nats_sink_storage::table::fields::FieldType;
use nats_sink_storage::table::{Column, Identifier, Table, TableName};

pub(crate) struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn product(&self) -> &'static str {
        "PostgreSQL"
    }

    fn json_text(&self, column: &str, keys: &[&str]) -> String {
        match keys {
            [key] => format!("{column}::json ->> '{key}'"),
            _ => format!("{column}::json #>> '{{{}}}'", keys.join(",")),
        }
    }

    fn normalising_json_type(&self) -> Option<&'static str> {
        Some("jsonb")
    }

    fn column_type(&self, column: &Column, table: &Table) -> String {
        let item: String = match column.kind {
            FieldType::Text if column.is_list => "text".into(),
            FieldType::Text if table.is_in_key(column) => "text COLLATE \"C\"".into(),
            FieldType::Integer => "bigint".into(),
            FieldType::Float => "double precision".into(),
            FieldType::Uuid => "uuid".into(),
            FieldType::Bytes => "bytea".into(),
            FieldType::Timestamp => "timestamptz".into(),
            // `json` keeps the text as it was sent, and loads faster than `jsonb`.
            other => other.to_string(),
        };
        item + if column.is_list { "[]" } else { "" }
    }

    fn inserted_at_type(&self) -> &'static str {
        "timestamptz NOT NULL DEFAULT now()"
    }

    fn placeholder(&self, number: usize) -> String {
        format!("${number}")
    }

    /// The cast also takes the padding off a `char(n)`.
    fn selected(&self, name: &Identifier, kind: FieldType) -> String {
        match kind {
            FieldType::Text => format!("{}::text", self.quote(name)),
            _ => self.quote(name),
        }
    }

    /// The driver reads only built-in types without a named statement.
    fn select(&self, stored: &StoredColumn) -> String {
        use Capacity::{Boolean, Bytes, Date, Decimal, Float, Integer, Json, Timestamp, Uuid};
        let cast = match stored.capacity {
            Decimal { .. } if stored.is_list => "::numeric[]::text",
            _ if stored.is_list => "::text",
            Decimal { .. } => "::numeric",
            Integer { .. } | Float { .. } | Timestamp { .. } | Bytes { .. } => "",
            Boolean | Date | Json | Uuid => "",
            _ => "::text",
        };
        self.quote(&Identifier::new(&stored.name)) + cast
    }

    fn takes_column_name(&self, name: &str) -> bool {
        let system = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];
        !system.iter().any(|it| it.eq_ignore_ascii_case(name))
    }

    /// The server takes more, but no ordinary number has more.
    fn widest_decimal(&self) -> Option<(u8, u8)> {
        Some((200, 100))
    }

    fn max_columns(&self) -> usize {
        1600
    }

    fn definition_lock(&self, table: &TableName) -> (Option<String>, Option<String>) {
        (Some(format!("LOCK TABLE {}", self.table_name(table))), None)
    }

    /// An index that is built by sorting costs a fraction of one that grows in no order.
    fn add_key(&self, table: &Table, has_repeats: bool) -> Vec<String> {
        let (name, key) = (self.table_name(&table.name), self.names(table, &table.key));
        // A key's text has a collation of its own, and changing that rewrites nothing.
        let types = join(&table.key, "", |at| {
            let kind = self.column_type(&table.columns[*at], table);
            format!("ALTER {} TYPE {kind}, ", self.name(table, *at))
        });
        let repeats = format!(
            "DELETE FROM {name} WHERE ctid IN (SELECT ctid FROM (SELECT ctid, row_number() OVER \
             (PARTITION BY {key} ORDER BY ctid DESC) AS place FROM {name}) ranked WHERE place > 1)"
        );
        // A limit that suits a commit would end these on a large table.
        let mut statements = vec![
            "SET LOCAL statement_timeout TO 0".into(),
            format!("LOCK TABLE {name}"),
        ];
        if has_repeats {
            // A table that a publication covers takes no delete unless its rows have an identity.
            let identity = |kind| format!("ALTER TABLE {name} REPLICA IDENTITY {kind}");
            statements.extend([identity("FULL"), repeats, identity("DEFAULT")]);
        }
        statements.push(format!("ALTER TABLE {name} {types}ADD PRIMARY KEY ({key})"));
        statements
    }

    fn longest_name_bytes(&self) -> Option<usize> {
        Some(63)
    }

    fn takes_nul_in_json(&self) -> bool {
        false
    }
}
