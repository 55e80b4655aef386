//! The settings on which the sink's promises rest, whatever the account's profile says.
//!
//! A server takes a setting that has the value already, even from an account that may not change
//! it. So a profile is refused only where it insists on a value that is not safe.

use std::collections::HashMap;

use nats_sink_storage::sql::join;

use super::dialect::literal;

pub(super) type Setting = (&'static str, String);

/// Each of the other values lets a query give a part of its rows, or stale ones, and no error.
const OF_EVERY_QUERY: &[(&str, &str)] = &[
    ("final", "0"),
    ("limit", "0"),
    ("offset", "0"),
    ("output_format_binary_encode_types_in_binary_format", "0"),
    ("read_overflow_mode", "throw"),
    ("read_overflow_mode_leaf", "throw"),
    ("result_overflow_mode", "throw"),
    ("set_overflow_mode", "throw"),
    ("skip_unavailable_shards", "0"),
    ("sort_overflow_mode", "throw"),
    ("timeout_overflow_mode", "throw"),
    ("timeout_overflow_mode_leaf", "throw"),
    ("transfer_overflow_mode", "throw"),
    ("use_query_cache", "0"),
];

const OF_WRITES: &[(&str, &str)] = &[
    // A queued insert would outlive its query id, and may be confirmed before it is written.
    ("async_insert", "0"),
    // A new table's key and stamp must not be `Nullable`.
    ("data_type_default_nullable", "0"),
    // A block would be dropped if it equals one that was since deleted. A token of our own is no
    // way out, because servers before 24.3 then drop blocks of one insert.
    ("deduplicate_insert", "disable"),
    ("deduplicate_insert_select", "disable"),
    ("insert_deduplicate", "0"),
    ("insert_null_as_default", "1"),
    ("replace_running_query", "0"),
    // Progress would send the status 200 before the outcome is known.
    ("send_progress_in_http_headers", "0"),
    // A table's own `async_insert` queues an insert whatever the query says.
    ("wait_for_async_insert", "1"),
];

const QUORUM: &str = "insert_quorum";
const PARALLEL_QUORUM: &str = "insert_quorum_parallel";
const SEQUENTIAL: &str = "select_sequential_consistency";
/// The older name, which newer servers keep as an alias.
const FOREGROUND: &str = "insert_distributed_sync";
const QUERY_SIZE: &str = "max_query_size";
/// The server counts a few bytes of the rows that follow a statement.
const QUERY_SIZE_MARGIN: usize = 1024;

/// What a query must do about the other servers that hold its table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Reach {
    pub is_distributed: bool,
    pub waits_for_quorum: bool,
    /// It must see each insert that another replica has confirmed.
    pub reads_latest: bool,
}

/// The account's values of those settings that the server knows.
#[derive(Default)]
pub(super) struct Profile(pub HashMap<String, String>);

impl Profile {
    /// Selects the name and the value of each, in one row, which a profile's `limit` cannot cut.
    pub fn query() -> String {
        let fixed = OF_EVERY_QUERY.iter().chain(OF_WRITES).map(|it| it.0);
        let others = [QUORUM, PARALLEL_QUORUM, SEQUENTIAL, FOREGROUND, QUERY_SIZE];
        let names = join(fixed.chain(others), ", ", literal);
        format!(
            "SELECT arrayStringConcat(groupArray(concat(name, '=', value)), ',') FROM \
             system.settings WHERE name IN ({names})"
        )
    }

    /// From the answer to [`Self::query`].
    pub fn parse(text: &str) -> Self {
        let pairs = text.split(',').filter_map(|it| it.split_once('='));
        Self(
            pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }

    pub fn for_read(&self, statement: &str, reach: Reach) -> Vec<Setting> {
        let mut wanted = owned(OF_EVERY_QUERY);
        if reach.reads_latest {
            wanted.push((SEQUENTIAL, "1".into()));
        }
        let needed = statement.len() + QUERY_SIZE_MARGIN;
        if self.number(QUERY_SIZE).is_some_and(|most| most < needed) {
            wanted.push((QUERY_SIZE, needed.to_string()));
        }
        self.known(wanted)
    }

    pub fn for_write(&self, statement: &str, reach: Reach) -> Vec<Setting> {
        let mut wanted = owned(OF_WRITES);
        if reach.is_distributed {
            wanted.push((FOREGROUND, "1".into()));
        }
        if reach.waits_for_quorum {
            // Sequential consistency holds only for one such insert at a time.
            wanted.push((PARALLEL_QUORUM, "0".into()));
            if self.number(QUORUM).is_some_and(|replicas| replicas < 2) {
                wanted.push((QUORUM, "auto".into()));
            }
        }
        let mut settings = self.for_read(statement, reach);
        settings.extend(self.known(wanted));
        // Not in `system.settings`. It holds the status back until the insert has ended.
        settings.push(("wait_end_of_query", "1".into()));
        settings
    }

    fn number(&self, name: &str) -> Option<usize> {
        self.0.get(name)?.parse().ok()
    }

    fn known(&self, mut settings: Vec<Setting>) -> Vec<Setting> {
        settings.retain(|(name, _)| self.0.contains_key(*name));
        settings
    }
}

fn owned(settings: &[(&'static str, &str)]) -> Vec<Setting> {
    let own = |(name, value): &(&'static str, &str)| (*name, (*value).to_owned());
    settings.iter().map(own).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(profile: &[(&str, &str)], statement: &str, reach: Reach) -> String {
        let profile = profile.iter().map(|(a, b)| (a.to_string(), b.to_string()));
        let settings = Profile(profile.collect()).for_write(statement, reach);
        join(settings, " ", |(name, value)| format!("{name}={value}"))
    }

    #[test]
    fn only_what_the_server_knows_is_set() {
        let profile = [("async_insert", "1"), (QUERY_SIZE, "2000")];
        let usual = sent(&profile, "INSERT", Reach::default());
        assert_eq!(usual, "async_insert=0 wait_end_of_query=1");
        let long = sent(&profile, &" ".repeat(1000), Reach::default());
        assert!(long.starts_with("max_query_size=2024 "), "{long}");
    }

    #[test]
    fn an_insert_that_the_table_queues_is_waited_for() {
        let settings = sent(&[("wait_for_async_insert", "0")], "", Reach::default());
        assert!(settings.contains("wait_for_async_insert=1"), "{settings}");
    }

    #[test]
    fn a_quorum_is_the_majority_unless_the_profile_names_one() {
        let reach = Reach {
            waits_for_quorum: true,
            ..Reach::default()
        };
        for (own, is_set) in [("0", true), ("1", true), ("3", false), ("auto", false)] {
            let settings = sent(&[(QUORUM, own)], "", reach);
            assert_eq!(settings.contains("insert_quorum=auto"), is_set, "{own}");
        }
    }
}
