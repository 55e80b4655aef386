//! Whether a message that has no record of its own is stood for by another's.

use anyhow::Result;
use nats_sink_model::record::{Original, Record, Sha256, Timestamp};
use nats_sink_storage::read_back::{ReadBack, Sharing};
use rusqlite::params;

use super::audit::Audit;

/// What may stand in for a message that has no record of its own.
pub(super) struct AbsentMessage<'a> {
    pub sequence: u64,
    pub time: Timestamp,
    /// The ledger knows only its digests.
    pub message: Option<&'a Record>,
    pub subject: &'a str,
    pub message_id: Option<&'a str>,
    /// Candidates for the digest of its body.
    pub digests: [Option<Sha256>; 3],
    /// The size of its body, which is all that an envelope tells.
    pub size_bytes: Option<u32>,
}

pub(super) enum Absence {
    Shared,
    Unjudged,
    Unexplained,
}

impl Audit {
    pub(super) fn explain(
        &self,
        sink: &str,
        reader: &dyn ReadBack,
        absent: &AbsentMessage<'_>,
    ) -> Result<Absence> {
        let index = &self.index;
        let stand_in = match reader.sharing(absent.subject) {
            Sharing::None => None,
            Sharing::Unknown => return Ok(Absence::Unjudged),
            Sharing::RowKey {
                by_newer,
                is_message_id,
            } if absent.message.is_some() || !is_message_id => {
                let key = absent.message.and_then(|message| reader.row_key(message));
                return self.explain_row(sink, key, by_newer, absent);
            }
            Sharing::MessageId | Sharing::RowKey { .. } => {
                index.execute("CREATE INDEX IF NOT EXISTS id ON stored (message_id)", [])?;
                let query = "SELECT 1 FROM stored WHERE message_id = ? AND +sink = ? LIMIT 1";
                index.number(query, params![absent.message_id, sink])?
            }
            // Under a mask, each message has a key of its own.
            Sharing::Payload if self.original == Some(Original::Secret) => None,
            Sharing::Payload => {
                const BODY: &str = "coalesce(plaintext, canonical, exact)";
                index.execute(
                    &format!("CREATE INDEX IF NOT EXISTS body ON stored ({BODY})"),
                    [],
                )?;
                let [a, b, c] = absent.digests.map(|digest| digest.map(|digest| digest.0));
                let query = format!(
                    "SELECT 1 FROM stored WHERE {BODY} IN (?,?,?) AND subject = ? AND sink = ? LIMIT 1"
                );
                let stand_in = index.number(&query, params![a, b, c, absent.subject, sink])?;
                // A map can give two messages one payload, and they still have two keys.
                if (stand_in.is_some() && self.original.is_some())
                    || (stand_in.is_none() && self.may_be_sealed_in_another(sink, absent)?)
                {
                    return Ok(Absence::Unjudged);
                }
                stand_in
            }
        };
        Ok(stand_in.map_or(Absence::Unexplained, |_| Absence::Shared))
    }

    /// True if an encrypted record could hold the same body, and no digest says that it does not.
    fn may_be_sealed_in_another(&self, sink: &str, absent: &AbsentMessage<'_>) -> Result<bool> {
        let by_size = "CREATE INDEX IF NOT EXISTS size ON stored (sealed_bytes, subject)";
        self.index.execute(by_size, [])?;
        let query = "SELECT 1 FROM stored WHERE sealed_bytes = ? AND subject = ? AND sink = ? \
            AND (plaintext ISNULL OR ?) LIMIT 1";
        let has_no_digest = absent.digests[0].is_none();
        let values = params![absent.size_bytes, absent.subject, sink, has_no_digest];
        Ok(self.index.number(query, values)?.is_some())
    }

    /// Without the message's key, all that can be shown is that no row can have replaced it.
    fn explain_row(
        &self,
        sink: &str,
        key: Option<i64>,
        by_newer: bool,
        absent: &AbsentMessage<'_>,
    ) -> Result<Absence> {
        // A later life of the stream has lower sequences, and a clock can step back.
        const STANDS_IN: &str = "+sink = ?1 AND (NOT ?2 OR sequence > ?3 OR time_us > ?4)";
        let (index, sequence) = (&self.index, absent.sequence.cast_signed());
        let time_us = absent.time.epoch_micros();
        let (found, verdict) = if let Some(key) = key {
            index.execute("CREATE INDEX IF NOT EXISTS keyed ON stored (row_key)", [])?;
            let query = format!("SELECT 1 FROM stored WHERE row_key = ?5 AND {STANDS_IN} LIMIT 1");
            let values = params![sink, by_newer, sequence, time_us, key];
            (index.number(&query, values)?, Absence::Shared)
        } else {
            let newest = "CREATE TABLE IF NOT EXISTS newest AS \
                SELECT sink, max(sequence) sequence, max(time_us) time_us FROM stored GROUP BY sink";
            index.execute(newest, [])?;
            let query = format!("SELECT 1 FROM newest WHERE {STANDS_IN}");
            let values = params![sink, by_newer, sequence, time_us];
            (index.number(&query, values)?, Absence::Unjudged)
        };
        Ok(found.map_or(Absence::Unexplained, |_| verdict))
    }
}
