//! An entry of `table_routes`.

/// Declares the section of a route. `update_columns` is what its sink calls that list.
#[macro_export]
macro_rules! sql_route {
    (pub struct $name:ident, update_columns = $update:ident) => {
        nats_sink_model::section! {
            /// A table for some subjects. A setting that is null is the sink's.
            pub struct $name {
                /// The subjects, with `*` and `>` as wildcards.
                subject: nats_sink_model::record::SubjectPattern,
                /// Their table.
                table: String,
                /// The key by which a redelivered message finds its row in this table.
                idempotency: Option<$crate::sql::IdempotencyConfig> = nats_sink_model::config::NULL,
                /// The columns that an update changes in this table.
                $update: Option<Vec<String>> = nats_sink_model::config::NULL,
                /// The event columns that this table has.
                event_columns: Option<Vec<String>> = nats_sink_model::config::NULL,
                /// This table's typed columns, in place of the sink's.
                fields: Option<$crate::table::fields::Fields> = nats_sink_model::config::NULL,
                /// The names of the fields that identify a row of this table. `[]` is none.
                upsert_key: Option<Vec<String>> = nats_sink_model::config::NULL,
                /// What an upsert does here to a column that its message does not mention.
                missing: Option<$crate::sql::Missing> = nats_sink_model::config::NULL,
                /// How a message deletes a row of this table.
                changes: Option<$crate::changes::ChangeFormat> = nats_sink_model::config::NULL,
                /// The column that gets the time of a delete here. `""` is none.
                deleted_column: Option<String> = nats_sink_model::config::NULL,
                /// The list whose elements give this table's rows. A route that has `fields` of
                /// its own does not take the sink's.
                rows: Option<$crate::table::fields::ElementPath> = nats_sink_model::config::NULL,
            }
        }

        impl $name {
            /// Its own settings, and those of the `sink` where it has none.
            pub fn inheriting<'a>(
                &'a self,
                sink: $crate::sql::TableFields<'a>,
            ) -> $crate::sql::TableFields<'a> {
                let inherited = sink.layout;
                $crate::sql::TableFields {
                    table: &self.table,
                    idempotency: self.idempotency.as_ref().unwrap_or(sink.idempotency),
                    update_columns: self.$update.as_deref().or(sink.update_columns),
                    layout: $crate::sql::LayoutFields {
                        event_columns: self.event_columns.as_deref().or(inherited.event_columns),
                        fields: self.fields.as_ref().unwrap_or(inherited.fields),
                        upsert_key: self.upsert_key.as_deref().unwrap_or(inherited.upsert_key),
                        missing: self.missing.unwrap_or(inherited.missing),
                        changes: self.changes.unwrap_or(inherited.changes),
                        deleted_column: self.deleted_column.as_deref().or(inherited.deleted_column),
                        rows: self
                            .rows
                            .as_ref()
                            .or(inherited.rows.filter(|_| self.fields.is_none())),
                    },
                }
            }
        }
    };
}

sql_route!(pub struct TableRoute, update_columns = upsert_update_columns);
