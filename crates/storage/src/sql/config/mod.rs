//! The settings that all SQL sinks have.

mod appends;
mod changes;
mod layout;
mod resolve;
mod route;

use derive_more::Deref;
use nats_sink_model::config::{Reader, Setting};
use nats_sink_model::json::Json;

pub use self::layout::LayoutFields;
pub use self::resolve::{SharedFields, TableFields};
pub use self::route::TableRoute;
use super::{Tables, WriterOptions};

/// The table of nats-sinks.
pub const DEFAULT_TABLE: &str = "NATS_SINK_EVENTS";

/// Declares a SQL sink's section: its own fields, and then those that all of them have. A sink that
/// gives `update_columns` declares that field, `mode` and `table_routes` itself. `only_appends` is
/// as its [dialect's](super::Dialect::only_appends).
#[macro_export]
macro_rules! sql_section {
    (
        $(#[doc = $doc:literal])*
        pub struct $name:ident { $($own:tt)* }
        $(check = $check:expr,)?
        $(only_appends = $only_appends:literal,)?
        names = $rules:expr
    ) => {
        $crate::sql::sql_section! {
            $(#[doc = $doc])*
            pub struct $name {
                $($own)*
                /// What happens when another message holds the key: `upsert` updates the row,
                /// `insert_ignore` keeps it, and `insert` and `append` refuse the message.
                mode: $crate::sql::WriteMode = "upsert",
                /// The columns that an upsert changes. Null is all outside the key, and `[]` is
                /// none.
                upsert_update_columns: Option<Vec<String>> = nats_sink_model::config::NULL,
                /// Other tables, chosen by subject. The first route that matches wins.
                table_routes: Vec<$crate::sql::TableRoute> = nats_sink_model::config::EMPTY_LIST,
            }
            $(check = $check,)?
            $(only_appends = $only_appends,)?
            names = $rules,
            update_columns = upsert_update_columns
        }
    };
    (
        $(#[doc = $doc:literal])*
        pub struct $name:ident { $($own:tt)* }
        $(check = $check:expr,)?
        $(only_appends = $only_appends:literal,)?
        names = $rules:expr,
        update_columns = $update:ident
    ) => {
        nats_sink_model::section! {
            $(#[doc = $doc])*
            pub struct $name {
                $($own)*
                /// The table for subjects that match no route, as `table` or `schema.table`.
                table: String = $crate::sql::DEFAULT_TABLE,
                /// Creates the tables that are missing, and the columns of new `fields`.
                auto_create: bool = false,
                /// Writes to a table whose committed rows a crash can take, such as an `UNLOGGED`
                /// one.
                allow_non_durable: bool = false,
                /// How long a call may go without an answer before the connection is replaced. A
                /// write that the database is still working on gets twenty times as long.
                timeout_seconds: nats_sink_model::config::PositiveFloat<86_400> =
                    $crate::sql::DEFAULT_TIMEOUT.as_secs_f64(),
                /// How a payload that is not JSON is stored.
                payload_mode: nats_sink_model::record::PayloadMode = "json_or_envelope",
                /// Short for `columns.payload`, which it overrides.
                payload_column: Option<String> = nats_sink_model::config::NULL,
                /// Short for `columns.headers`, which it overrides.
                headers_column: Option<String> = nats_sink_model::config::NULL,
                /// The column that receives each part of a record.
                columns: $crate::sql::ColumnNames = nats_sink_model::config::empty_object(),
                /// The event columns that the table has, by their names under `columns`. Null is
                /// all, and `[]` is none. Without `stream_name`, `stream_sequence` and
                /// `jetstream_timestamp_epoch_ns`, the sink keeps a side table of its own.
                event_columns: Option<Vec<String>> = nats_sink_model::config::NULL,
                /// The key by which a redelivered message finds its row.
                idempotency: $crate::sql::IdempotencyConfig =
                    nats_sink_model::config::empty_object(),
                /// More columns, each with a type, filled from the payload, a header or the subject.
                /// `"auto"`, alone or as one entry, fills columns from the payload's keys.
                fields: $crate::table::fields::Fields = nats_sink_model::config::EMPTY_LIST,
                /// The names of the `fields` that identify a row, which then holds the newest
                /// message with those values. With none, each message is a row.
                upsert_key: Vec<String> = nats_sink_model::config::EMPTY_LIST,
                /// What an upsert does to a column that its message does not mention: `reset` gives
                /// it null or its default, and `keep` leaves it alone.
                missing: $crate::sql::Missing = "reset",
                /// How a message deletes a row: `tombstones` by an empty body, `kv` by the markers
                /// of a key-value bucket, `debezium` by its envelope, or `none`.
                changes: $crate::changes::ChangeFormat = "none",
                /// A column that gets the time of a delete, in place of the row being removed.
                deleted_column: Option<String> = nats_sink_model::config::NULL,
                /// A list in the payload, such as `$.items[*]`. Each element gives a row, and a
                /// field names it as `@`.
                rows: Option<$crate::table::fields::ElementPath> = nats_sink_model::config::NULL,
            }
            $(check = $check)?
        }

        impl $crate::sql::SqlSection for $name {
            fn writer_options(&self) -> $crate::sql::WriterOptions {
                $crate::sql::WriterOptions {
                    auto_create: self.auto_create,
                    allow_non_durable: self.allow_non_durable,
                    timeout: Some(self.timeout_seconds.seconds()),
                    ..Default::default()
                }
            }

            fn tables(
                &self,
                reader: &mut nats_sink_model::config::Reader,
            ) -> Option<$crate::sql::Tables> {
                let shared = $crate::sql::SharedFields {
                    rules: $rules,
                    only_appends: [$($only_appends)?].contains(&true),
                    mode: self.mode.into(),
                    update_setting: stringify!($update),
                    columns: &self.columns,
                    payload_mode: self.payload_mode,
                    payload_column: self.payload_column.as_deref(),
                    headers_column: self.headers_column.as_deref(),
                };
                let default = $crate::sql::TableFields {
                    table: &self.table,
                    idempotency: &self.idempotency,
                    update_columns: self.$update.as_deref(),
                    layout: $crate::sql::LayoutFields {
                        event_columns: self.event_columns.as_deref(),
                        fields: &self.fields,
                        upsert_key: &self.upsert_key,
                        missing: self.missing,
                        changes: self.changes,
                        deleted_column: self.deleted_column.as_deref(),
                        rows: self.rows.as_ref(),
                    },
                };
                let routes = self.table_routes.iter();
                let routes = routes.map(|route| (&route.subject, route.inheriting(default)));
                shared.resolve(default, routes, reader)
            }
        }
    };
}

/// A section declared with `sql_section!`.
pub trait SqlSection: Setting {
    fn writer_options(&self) -> WriterOptions;

    /// `None` only after reporting a fault.
    fn tables(&self, reader: &mut Reader) -> Option<Tables>;
}

/// A SQL sink's settings. Statements take their names from `tables`, never from the settings' text.
#[derive(Clone, Debug, PartialEq, Deref)]
pub struct SqlConfig<S> {
    #[deref]
    pub(crate) section: S,
    pub tables: Tables,
}

impl<S: SqlSection> Setting for SqlConfig<S> {
    fn read(value: &Json, reader: &mut Reader) -> Option<Self> {
        let section = S::read(value, reader)?;
        let tables = section.tables(reader)?;
        Some(Self { section, tables })
    }

    fn effective(&self) -> Json {
        self.section.effective()
    }

    fn schema() -> Json {
        S::schema()
    }
}
