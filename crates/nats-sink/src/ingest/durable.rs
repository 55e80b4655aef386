//! Ties the durable of a streaming run to one table. Two that shared it would each get a part.
//!
//! The durable's label names the table and the machine from which it is reached. Those change when
//! a file is moved or a container is replaced, and then the table's rows decide.

use std::time::Duration;

use nats_sink_jetstream::connection::Connection;
use nats_sink_jetstream::reading::{ConsumerChoice, Reading};
use nats_sink_jetstream::{Label, OpenError, Usage};
use nats_sink_model::record::{Reason, Sha256};

use super::Ingest;
use super::plan::Plan;
use super::target::Target;

const LONGEST_CHECK: Duration = Duration::from_secs(2);

pub(super) struct Durable {
    label: Label,
    stream: String,
    name: String,
    /// Digests of the table's place, and after a slash of the machine.
    owner: String,
}

impl Durable {
    /// `None` unless the run keeps a durable of its own. One that it binds is its user's affair.
    pub fn of(
        ingest: &Ingest,
        plan: &Plan,
        reading: &Reading,
        connection: &Connection,
    ) -> Option<Self> {
        let ConsumerChoice::Durable(name) = &reading.consumer else {
            return None;
        };
        let (place, machine) = ingest.destination.whereabouts();
        let [place, machine] =
            [format!("{place} {}", plan.table), machine].map(|text| Sha256::of(text.as_bytes()));
        Some(Self {
            label: Label::new(connection, &reading.stream, name),
            stream: reading.stream.clone(),
            name: name.clone(),
            owner: format!("{place:.16}/{machine:.8}"),
        })
    }

    /// Fails if the durable feeds another table, and else says whether it exists.
    /// `is_named` says that the user chose its name.
    pub async fn check_owner(&self, table: &dyn Target, is_named: bool) -> Result<bool, OpenError> {
        let Some(usage) = self.label.usage().await? else {
            return Ok(false);
        };
        let may_take = self.may_take(&usage, table, is_named).await;
        if !may_take? {
            return Err(OpenError::Config(self.refusal()));
        }
        Ok(true)
    }

    async fn may_take(
        &self,
        usage: &Usage,
        table: &dyn Target,
        is_named: bool,
    ) -> Result<bool, Reason> {
        let is_unspent = usage.acknowledged_deliveries == 0;
        match &usage.owner {
            Some(owner) if *owner == self.owner => Ok(true),
            Some(_) if usage.is_being_read => Ok(false),
            Some(owner) if is_unspent => {
                Ok(owner.split('/').next() == self.owner.split('/').next())
            }
            Some(_) => {
                let (names, number) = ((&*self.stream, &*self.name), usage.acknowledged_deliveries);
                // The first search is quick, and fails only where a filter skipped that sequence.
                Ok(table
                    .has_delivery(names, number, usage.acknowledged_through)
                    .await?
                    || table.has_delivery(names, number, 0).await?)
            }
            // ingestr and release 0.1.0 leave no label.
            None if !usage.is_being_read && (is_unspent || is_named) => Ok(true),
            None => table.has_rows().await,
        }
    }

    /// Makes the durable, or takes over the one that was checked.
    pub async fn take(
        &self,
        reading: &Reading,
        plan: &Plan,
        exists: bool,
    ) -> Result<(), OpenError> {
        let owner = self
            .label
            .place(reading, &plan.delivery, &self.owner)
            .await?;
        if owner.as_ref() == Some(&self.owner) {
            return Ok(());
        }
        if !exists {
            // Another run made it a moment ago.
            return Err(OpenError::Config(self.refusal()));
        }
        self.label.replace(&self.owner).await.map_err(|cause| {
            let advice = "Allow that, or add bind=true to read the consumer as it is";
            OpenError::Failure(format!("{cause}. {advice}").into())
        })
    }

    /// Fails if another run has taken it since. An outage is no proof of that.
    pub async fn check_still_ours(&self) -> Result<(), Reason> {
        let usage = tokio::time::timeout(LONGEST_CHECK, self.label.usage()).await;
        match usage.ok().and_then(|usage| usage.ok()??.owner) {
            Some(owner) if owner != self.owner => Err(self.refusal()),
            _ => Ok(()),
        }
    }

    fn refusal(&self) -> Reason {
        Reason::new(format_args!(
            "the durable \"{}\" feeds another table, and each would get only a part of stream \"{}\". \
             Give this load its own with ?durable=NAME in --source-uri. To go on here from where \
             that one stands, give ?consumer={0}",
            self.name, self.stream
        ))
    }
}
