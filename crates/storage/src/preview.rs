//! What a sink would store of some records. Nothing is written.

use std::sync::Arc;

use nats_sink_model::json::{Style, WriteJson};
use nats_sink_model::record::{ErrorType, PayloadMode, Reason, Record, Rejection};

use crate::spec::{SinkConfig, StoredForm};
use crate::sql::{RealColumns, SqlTarget};
pub use crate::table::preview::{Foresight, SinkPreview, Stored};

impl SinkPreview {
    pub async fn of(sink: &dyn SinkConfig, records: &[Arc<Record>]) -> Self {
        match sink.stored_form() {
            StoredForm::Sql(target) => target.preview(records).await,
            StoredForm::Rows(sink) => sink.preview(records).await,
            StoredForm::Whole { mode, needs_id } => {
                let store = |record: &Arc<Record>| match payload_of(record, mode, needs_id) {
                    Ok(json) => Stored::Payload(json),
                    Err(rejection) => Stored::Rejected {
                        rejection,
                        table: None,
                    },
                };
                Self {
                    stored: records.iter().map(store).collect(),
                    ..Self::default()
                }
            }
        }
    }

    /// Rejects each record that has a value which its real column would change or refuse.
    pub async fn judge_by_columns(&mut self, target: &dyn SqlTarget) -> Result<(), Reason> {
        let real = RealColumns::read(&*target.database()?, &self.tables).await;
        let real = real.map_err(|error| error.reason)?;
        for stored in &mut self.stored {
            let Stored::Rows(rows) = stored else {
                continue;
            };
            let refusal = rows.0.iter().find_map(|row| {
                let rejection = real.judge(row).err()?;
                Some((rejection, Some(row.table)))
            });
            if let Some((rejection, table)) = refusal {
                *stored = Stored::Rejected { rejection, table };
            }
        }
        Ok(())
    }
}

fn payload_of(record: &Record, mode: PayloadMode, needs_id: bool) -> Result<String, Rejection> {
    if needs_id && record.message_id().is_none() {
        let reason = "the sink's key is message_id, but the message has no Nats-Msg-Id header";
        return Err(Rejection::new(ErrorType::PermanentSink, reason));
    }
    Ok(mode.apply(record.payload())?.to_json(Style::AS_WRITTEN))
}
