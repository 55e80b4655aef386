//! What a table's engine does with the rows that it is given.

use nats_sink_storage::sql::{Capacity, Description, join, members};
use nats_sink_storage::table::{Column, Table};

use super::settings::Reach;

/// The settings of a table that make it sync each part before an insert is confirmed.
pub(super) const SYNC_SETTINGS: [&str; 2] = ["fsync_after_insert", "fsync_part_directory"];
/// Starts the [`Description::version`] of a `Distributed` table, before the engine of its shards.
pub(super) const OVER_SHARDS: &str = "Distributed over ";

/// A table's `engine_full`, as the server spells it.
#[derive(Clone, Copy)]
pub(super) struct Engine<'a> {
    text: &'a str,
    pub is_distributed: bool,
}

impl<'a> Engine<'a> {
    pub fn new(text: &'a str) -> Self {
        let of_shards = text.strip_prefix(OVER_SHARDS);
        Self {
            text: of_shards.unwrap_or(text),
            is_distributed: text.starts_with("Distributed"),
        }
    }

    pub fn of(table: &'a Description) -> Self {
        Self::new(&table.version)
    }

    pub fn name(self) -> &'a str {
        self.text.split(['(', ' ']).next().unwrap_or_default()
    }

    /// What comes before `MergeTree` and says how rows merge, such as `Replacing`, or nothing.
    pub fn merging(self) -> Option<&'a str> {
        let kind = self.name().strip_suffix("MergeTree")?;
        Some(
            kind.trim_start_matches("Replicated")
                .trim_start_matches("Shared"),
        )
    }

    /// Its parts are in an object store, which has no cache to lose.
    pub fn is_shared(self) -> bool {
        self.name().starts_with("Shared")
    }

    pub fn is_replacing(self) -> bool {
        self.merging() == Some("Replacing")
    }

    pub fn arguments(self) -> Vec<&'a str> {
        let inside = self.text[self.name().len()..].strip_prefix('(');
        inside.map(list).unwrap_or_default()
    }

    /// `None` if the table leaves it to the server.
    pub fn is_on(self, setting: &str) -> Option<bool> {
        let settings = list(self.text.rsplit_once(" SETTINGS ")?.1).into_iter();
        let mut values = settings.filter_map(|it| it.strip_prefix(setting)?.strip_prefix(" = "));
        values.next().map(is_true)
    }

    pub fn reach(self, waits_for_quorum: bool) -> Reach {
        let waits_for_quorum = waits_for_quorum && self.name().starts_with("Replicated");
        Reach {
            is_distributed: self.is_distributed,
            waits_for_quorum,
            reads_latest: waits_for_quorum || self.is_shared(),
        }
    }
}

pub(super) fn is_true(value: &str) -> bool {
    matches!(value.trim_matches('\''), "1" | "true")
}

/// The expressions between commas, up to the bracket that closes the list.
pub(super) fn list(text: &str) -> Vec<&str> {
    let (mut items, mut start, mut end) = (Vec::new(), 0, text.len());
    let (mut depth, mut quote, mut bytes) = (0, None, text.bytes().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => drop(bytes.next()),
            (Some(open), _) if open == byte => quote = None,
            (Some(_), _) => {}
            (None, b'\'' | b'`') => quote = Some(byte),
            (None, b'(') => depth += 1,
            (None, b')') if depth == 0 => {
                end = at;
                break;
            }
            (None, b')') => depth -= 1,
            (None, b',') if depth == 0 => {
                items.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    items.extend(Some(text[start..end].trim()).filter(|it| !it.is_empty()));
    items
}

/// A name or a literal without its quotes. Any other expression stays as it is.
pub(super) fn unquoted(expression: &str) -> String {
    // Newer servers keep the brackets of `ORDER BY (id)`.
    if let Some(inner) = expression
        .strip_prefix('(')
        .and_then(|it| it.strip_suffix(')'))
    {
        return unquoted(inner);
    }
    if expression.starts_with('\'') {
        return members(expression, true).concat();
    }
    let name = expression
        .strip_prefix('`')
        .and_then(|it| it.strip_suffix('`'));
    let unescape = |name: &str| name.replace("\\`", "`").replace("\\\\", "\\");
    name.map_or_else(|| expression.to_owned(), unescape)
}

/// As [`Dialect::key_obstacle`](nats_sink_storage::sql::Dialect::key_obstacle). `table` has the
/// server's own names.
pub(super) fn key_obstacle(table: &Table, found: &Description) -> Option<String> {
    let (engine, stamp) = (Engine::of(found), table.stamp()?);
    let name = |at: usize| table.columns[at].name.as_str();
    let is_integer = |column: &Column| {
        let stored = found.column(&column.name);
        stored.is_some_and(|it| matches!(it.capacity, Capacity::Integer { .. }))
    };
    if let Some(at) = [stamp.sequence, stamp.time_ns]
        .into_iter()
        .find(|at| !is_integer(&table.columns[*at]))
    {
        return Some(format!(
            "must have its column {} as Int64 or UInt64",
            name(at)
        ));
    }
    let order = found.unique_keys.first().map_or(&[][..], Vec::as_slice);
    let is_in_order = |at: &usize| order.iter().any(|it| it == name(*at));
    if !table.shares_keys() {
        let keeps_all = !engine.is_replacing() || table.identity().iter().all(is_in_order);
        return (!keeps_all).then(|| {
            "is a ReplacingMergeTree, whose merges would drop messages; name its sorting key in \
             upsert_key, or use a MergeTree"
                .to_owned()
        });
    }
    if engine.is_distributed {
        let problem = "is Distributed, and FINAL would not replace a row that is on another shard; \
                       leave the key out, or name a table of one shard";
        return Some(problem.into());
    }
    let needed = [stamp.time_ns].into_iter().chain(table.deletion_flag());
    let needed = Vec::from_iter(needed.map(name));
    // The literals are a replica's path and name.
    let given = engine
        .arguments()
        .into_iter()
        .filter(|it| !it.starts_with('\''));
    let given = Vec::from_iter(given.map(unquoted));
    let has_key = order.len() == table.key.len() && table.key.iter().all(is_in_order);
    let suits = engine.is_replacing()
        && has_key
        && given.len() >= needed.len()
        && given[..needed.len()] == needed[..];
    (!suits).then(|| {
        format!(
            "would not keep the newest row of each key; it must be ReplacingMergeTree({}) ORDER BY ({})",
            needed.join(", "),
            join(&table.key, ", ", |at| name(*at).to_owned())
        )
    })
}

#[cfg(test)]
mod tests {
    use nats_sink_storage::table::fields::FieldType;
    use nats_sink_storage::table::{Identifier, KeyRule, OnConflict, Role, TableName};

    use super::*;
    use crate::clickhouse::types;

    #[test]
    fn an_engine_is_read_whatever_its_literals_hold() {
        let engine = Engine::new(
            "ReplicatedReplacingMergeTree('/a,(b\\')', '{replica}', `the time`, gone) ORDER BY \
             (a, f(b, c)) SETTINGS fsync_after_insert = true, fsync_part_directory = 0",
        );
        assert!(engine.is_replacing() && engine.reach(true).reads_latest);
        let arguments = Vec::from_iter(engine.arguments().into_iter().map(unquoted));
        assert_eq!(arguments, ["/a,(b')", "{replica}", "the time", "gone"]);
        assert_eq!(
            SYNC_SETTINGS.map(|it| engine.is_on(it)),
            [Some(true), Some(false)]
        );
        assert_eq!(
            Engine::new("MergeTree ORDER BY (a, b)").arguments(),
            [""; 0]
        );
    }

    fn suits(engine: &str, order: &str, is_keyed: bool) -> bool {
        let roles = [
            Role::Stream,
            Role::Sequence,
            Role::StreamTime,
            Role::Field,
            Role::Deletion,
        ];
        let names = ["s", "n", "t", "id", "gone"];
        let column = |(name, role)| Column::new(Identifier::new(name), FieldType::Integer, role);
        let name = TableName {
            schema: None,
            name: Identifier::new("t"),
        };
        let mut table = Table::new(name, names.into_iter().zip(roles).map(column).collect());
        table.on_conflict = OnConflict::Keep;
        (table.key, table.key_rule) = if is_keyed {
            (vec![3], KeyRule::NewestWins)
        } else {
            (vec![0, 1], KeyRule::Position)
        };
        let found = Description {
            columns: names
                .map(|it| types::column(it.into(), "Int64".into()))
                .into(),
            unique_keys: vec![list(order).into_iter().map(unquoted).collect()],
            version: engine.into(),
            ..Description::default()
        };
        key_obstacle(&table, &found).is_none()
    }

    #[test]
    fn no_merge_may_drop_a_message_or_keep_an_older_row() {
        for (engine, order, is_keyed, expected) in [
            ("MergeTree", "id", false, true),
            ("ReplacingMergeTree", "id", false, false),
            ("ReplacingMergeTree", "s, n", false, false),
            ("ReplacingMergeTree", "s, n, t", false, true),
            ("ReplacingMergeTree(t, gone)", "id", true, true),
            (
                "SharedReplacingMergeTree('/p', 'r', t, gone)",
                "id",
                true,
                true,
            ),
            ("ReplacingMergeTree((t), gone)", "(id)", true, true),
            ("ReplacingMergeTree(t)", "id", true, false),
            ("ReplacingMergeTree(n, gone)", "id", true, false),
            ("ReplacingMergeTree(t, gone)", "id, n", true, false),
            ("ReplacingMergeTree(t, gone)", "abs(id)", true, false),
            (
                "Distributed over ReplacingMergeTree(t, gone)",
                "id",
                true,
                false,
            ),
            ("MergeTree", "id", true, false),
        ] {
            assert_eq!(
                suits(engine, order, is_keyed),
                expected,
                "{engine} by {order}"
            );
        }
    }
}
