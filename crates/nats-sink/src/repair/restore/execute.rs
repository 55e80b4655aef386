//! Carries out a plan.

use nats_sink_jetstream::restore::Restoration;
use nats_sink_model::record::Reason;
use nats_sink_pipeline::runtime::OnProgress;

use super::Plan;

const MESSAGES_PER_REPORT: u64 = 256;

pub struct Restored {
    /// By this run.
    pub published: u64,
    /// By the stream, which may have removed some for its limits.
    pub held: u64,
}

impl Plan<'_> {
    /// For a plan that has no refusals.
    pub async fn execute(
        &self,
        on_progress: OnProgress,
        stop: impl Future<Output = ()>,
    ) -> Result<Restored, String> {
        let target = self.target.as_ref().ok_or("there is nothing to restore")?;
        let mut restoration = Restoration::begin(target)
            .await
            .map_err(|cause| cause.to_string())?;
        let result = tokio::select! {
            result = self.fill(&mut restoration, on_progress) => result,
            () = stop => Err("it was stopped".into()),
        };
        match result {
            Ok(restored) => Ok(restored),
            Err(cause) => {
                let advice = restoration.abandon().await;
                Err(format!("the restore is incomplete: {cause}. {advice}"))
            }
        }
    }

    async fn fill(
        &self,
        restoration: &mut Restoration<'_>,
        on_progress: OnProgress,
    ) -> Result<Restored, Reason> {
        // The same commits as in the plan, whatever workers have added since.
        let mut rest = self.messages.clone();
        let (first, last) = rest.lives[0].sequences.clone().into_inner();
        rest.selection.sequences = first.max(restoration.next_sequence())..=last;
        let mut published = 0;
        if !rest.selection.sequences.is_empty() {
            let mut messages = self.archive.source.messages(&rest);
            while let Some(record) = messages.next().await? {
                restoration.publish(&record).await?;
                if u64::is_multiple_of(published, MESSAGES_PER_REPORT) {
                    let done = record.origin.stream_sequence - first;
                    on_progress(done, last - first + 1);
                }
                published += 1;
            }
        }
        let held = restoration.finish().await?;
        Ok(Restored { published, held })
    }
}
