//! ingestr's flags and their environment variables.

use std::fmt::Display;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::commands::console::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// `--flag`, or `--flag=false`.
    Switch,
    Value,
    /// Repeated, or separated by commas.
    List,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    /// With its line of help.
    Read(&'static str),
    /// It would change nothing in the result.
    Accepted,
    Refused,
}

struct Flag {
    name: &'static str,
    /// Read as it is, and then with `INGESTR_` before it.
    variable: &'static str,
    kind: Kind,
    usage: Use,
}

#[rustfmt::skip]
const FLAGS: &[Flag] = {
    use {Kind::*, Use::*};
    const fn flag(name: &'static str, variable: &'static str, kind: Kind, usage: Use) -> Flag {
        Flag { name, variable, kind, usage }
    }
    &[
        flag("source-uri", "SOURCE_URI", Value, Read("Such as nats://localhost:4222?subject=events.>")),
        flag("context", "", Value, Read("A context of the NATS CLI, in place of the server and login of --source-uri")),
        flag("source-table", "SOURCE_TABLE", Value, Read("The stream")),
        flag("dest-uri", "DESTINATION_URI", Value, Read("A duckdb://, sqlite://, postgres://, mysql://, clickhouse://, parquet:// or jsonl:// URI")),
        flag("dest-table", "DESTINATION_TABLE", Value, Read("table or schema.table [default: the stream's name]")),
        flag("incremental-strategy", "INCREMENTAL_STRATEGY", Value, Read("replace, append or merge [default: replace, and merge with --stream]")),
        flag("primary-key", "PRIMARY_KEY", List, Read("A column that identifies a row [default: the message's id]")),
        flag("columns", "INGESTR_COLUMNS", Value, Read("Other types and names for columns: name:type, name:type:source or name::source")),
        flag("sql-exclude-columns", "SQL_EXCLUDE_COLUMNS", List, Read("A column to leave out")),
        flag("trim-whitespace", "TRIM_WHITESPACE", Switch, Read("Trim the white space around a payload that is text")),
        flag("mask", "MASK", List, Read("Hide a whole column: column:algorithm[:parameter]")),
        flag("interval-start", "INTERVAL_START", Value, Read("Only messages stored at this time or later")),
        flag("interval-end", "INTERVAL_END", Value, Read("Only messages stored at this time or earlier")),
        flag("full-refresh", "FULL_REFRESH", Switch, Read("Replace the table, whatever the strategy")),
        flag("stream", "INGESTR_STREAM", Switch, Read("Go on until stopped, on a durable consumer")),
        flag("flush-interval", "INGESTR_FLUSH_INTERVAL", Value, Read("With --stream, commit this often [default: 30s]")),
        flag("flush-records", "INGESTR_FLUSH_RECORDS", Value, Read("With --stream, commit at this many messages [default: 50000]")),
        flag("metrics-addr", "INGESTR_METRICS_ADDR", Value, Read("With --stream, serve metrics and health on HOST:PORT")),
        flag("page-size", "PAGE_SIZE", Value, Read("The most messages in one fetch, in place of batch_size")),
        flag("no-load-timestamp", "NO_LOAD_TIMESTAMP", Switch, Read("Leave out the column _ingestr_loaded_at")),
        flag("progress", "PROGRESS", Value, Read("interactive, log or json [default: interactive]")),
        flag("debug", "DEBUG", Switch, Read("Log at the level DEBUG")),
        flag("cluster-by", "", List, Accepted),
        flag("disable-prestaging", "", Switch, Accepted),
        flag("extract-parallelism", "", Value, Accepted),
        flag("incremental-key", "INCREMENTAL_KEY", Value, Accepted),
        flag("loader-file-format", "", Value, Accepted),
        flag("loader-file-size", "", Value, Accepted),
        flag("partition-by", "", Value, Accepted),
        flag("pipelines-dir", "", Value, Accepted),
        flag("query-annotations", "", Value, Accepted),
        flag("schema-contract", "SCHEMA_CONTRACT", Value, Accepted),
        flag("schema-naming", "", Value, Accepted),
        flag("sql-backend", "", Value, Accepted),
        flag("sql-limit", "SQL_LIMIT", Value, Accepted),
        flag("staging-bucket", "", Value, Accepted),
        flag("staging-dataset", "", Value, Accepted),
        flag("yes", "", Switch, Accepted),
        flag("extract-partition-by", "", Value, Refused),
        flag("incremental-predicate", "INCREMENTAL_PREDICATE", Value, Refused),
        flag("no-inference", "NO_INFERENCE", Switch, Refused),
    ]
};

impl Flag {
    fn argument(&self) -> Arg {
        let argument = Arg::new(self.name).long(self.name).value_name("VALUE");
        let argument = match self.kind {
            Kind::Switch => argument
                .value_name("BOOL")
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true"),
            Kind::Value => argument.allow_negative_numbers(true),
            Kind::List => argument.action(ArgAction::Append),
        };
        match self.usage {
            Use::Read(help) if self.variable.is_empty() => argument.help(help),
            Use::Read(help) => argument.help(format!("{help} [env: {}]", self.variable)),
            _ => argument.hide(true),
        }
    }

    /// Its value, and how the user gave it. An empty value counts as absent.
    fn given(&self, line: &ArgMatches) -> Option<(String, String)> {
        let is_given = |(value, _): &(String, String)| !value.is_empty();
        if let Some(values) = line.get_many::<String>(self.name) {
            let values: Vec<_> = values.map(String::as_str).collect();
            return Some((values.join(","), format!("--{}", self.name))).filter(is_given);
        }
        let names = [
            self.variable.to_owned(),
            format!("INGESTR_{}", self.variable),
        ];
        let read = |name: String| {
            Some((
                std::env::var(&name).ok()?,
                format!("--{} (set by {name})", self.name),
            ))
        };
        let mut found = names.into_iter().filter_map(read);
        found.find(is_given).filter(|_| !self.variable.is_empty())
    }
}

/// Every value stays text until it is asked for, because clap's errors would print a password.
pub struct Arguments(ArgMatches);

impl clap::Args for Arguments {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.iter().map(Flag::argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Arguments {
    fn from_arg_matches(line: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(line.clone()))
    }

    fn update_from_arg_matches(&mut self, line: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = line.clone();
        Ok(())
    }
}

impl Arguments {
    fn given(&self, name: &str) -> Option<(String, String)> {
        FLAGS.iter().find(|flag| flag.name == name)?.given(&self.0)
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        self.given(name).map(|(value, _)| value)
    }

    pub(super) fn read<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Failure> {
        let Some((value, how)) = self.given(name) else {
            return Ok(None);
        };
        let refusal = |problem| Failure::config(format_args!("{how}: {problem}"));
        parse(&value).map(Some).map_err(refusal)
    }

    pub(super) fn required<T, E: Display>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, Failure> {
        let value = self.read(name, parse)?;
        value.ok_or_else(|| Failure::config(format_args!("--{name} is required")))
    }

    pub(super) fn is_on(&self, name: &str) -> Result<bool, Failure> {
        let value = self.read(name, |text| match text.to_lowercase().as_str() {
            "1" | "t" | "true" => Ok(true),
            "0" | "f" | "false" => Ok(false),
            _ => Err("must be true or false"),
        });
        Ok(value? == Some(true))
    }

    pub(super) fn refuse(&self, name: &str, reason: &str) -> Result<(), Failure> {
        self.read(name, |_| Err::<(), _>(reason)).map(drop)
    }

    pub(super) fn refuse_unsupported(&self) -> Result<(), Failure> {
        const REASON: &str = "is not supported, and ignoring it would change the result. For \
                              columns of your own, use `nats-sink run` with a SQL sink's fields";
        for flag in FLAGS.iter().filter(|flag| flag.usage == Use::Refused) {
            if flag.kind != Kind::Switch || self.is_on(flag.name)? {
                self.refuse(flag.name, REASON)?;
            }
        }
        Ok(())
    }
}

/// A duration as Go writes it, such as `1m30s` or `0.5s`.
pub(super) fn go_duration(text: &str) -> Option<Duration> {
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let (mut rest, mut seconds) = (text, 0.0);
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|next| !is_numeric(next))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let unit_seconds = match unit {
            "ns" => 1e-9,
            "us" | "µs" | "μs" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        seconds += number.parse::<f64>().ok()? * unit_seconds;
        rest = tail;
    }
    Duration::try_from_secs_f64(seconds).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_reads_them() {
        let millis = |text| go_duration(text).map(|time| time.as_millis());
        assert_eq!(
            ["1h2m3s", "1.5s", "250ms"].map(millis),
            [3_723_000, 1500, 250].map(Some)
        );
        assert_eq!(["30", "-1s", "s", "1d", "1s2"].map(millis), [None; 5]);
    }
}
