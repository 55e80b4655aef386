//! The stages, in the order in which a record meets them.

use std::sync::Arc;

use nats_sink_model::encryption::{EncryptionConfig, Keyring};
use nats_sink_model::metrics::{Gauge, Metrics};
use nats_sink_model::record::{Reason, Record, Rejection};
use nats_sink_transform::decode::{DecodeRule, Decoder, RegistrySettings, Undecoded};
use nats_sink_transform::jq::Input;
use rayon::prelude::*;

use super::authenticity::Authenticity;
use super::decoding::Expansion;
use super::lanes::Lanes;
use super::routing::Router;
use super::sharing::{COSTLY_RECORD_BYTES, share};
use super::spooled::Spooled;
use super::tally::Tally;
use super::transform::{Passage, Transform};
use super::{
    Changes, CustodyConfig, MessageAuthenticityConfig, MessageMetadataConfig,
    MissionMetadataConfig, PreSinkPolicyConfig, SecurityLabelsConfig, SizePolicyConfig,
    TransformConfig,
};
use crate::delivery::PriorityLanesConfig;
use crate::ports::{Expanded, Fanout, Prepare, Prepared, Verdict};

/// The config sections that the stages read.
#[derive(Clone, Debug)]
pub struct StageSettings<'a> {
    pub message_metadata: &'a MessageMetadataConfig,
    pub mission_metadata: &'a MissionMetadataConfig,
    pub security_labels: &'a SecurityLabelsConfig,
    pub message_authenticity: &'a MessageAuthenticityConfig,
    pub decode: &'a [DecodeRule],
    pub schema_registry: Option<&'a dyn RegistrySettings>,
    pub transform: &'a TransformConfig,
    pub encryption: &'a EncryptionConfig,
    pub size_policy: &'a SizePolicyConfig,
    pub pre_sink_policy: &'a PreSinkPolicyConfig,
    pub custody: &'a CustodyConfig,
    pub priority_lanes: &'a PriorityLanesConfig,
    /// Some sink has a field that says `in_clear`.
    pub has_fields_in_clear: bool,
    /// `None` if no sink has `changes`.
    pub changes: Option<Arc<dyn Changes>>,
}

/// A stage that is off is `None`.
pub struct Stages {
    message_metadata: MessageMetadataConfig,
    mission_metadata: Option<MissionMetadataConfig>,
    security_labels: Option<SecurityLabelsConfig>,
    authenticity: Option<Authenticity>,
    decoder: Option<Decoder>,
    transform: Option<Transform>,
    changes: Option<Arc<dyn Changes>>,
    keyring: Keyring,
    has_fields_in_clear: bool,
    size_policy: Option<SizePolicyConfig>,
    pre_sink_policy: Option<PreSinkPolicyConfig>,
    custody: Option<CustodyConfig>,
    lanes: Option<Lanes>,
    router: Router,
    do_routes_read_payloads: bool,
    metrics: Arc<Metrics>,
    /// What the stages cost for each record beyond its payload, in the measure of [`share`].
    record_bytes: usize,
    is_after_spool: bool,
}

impl Stages {
    /// Reads the keys from the environment, and fails if one is missing or unusable.
    pub fn new(
        settings: StageSettings<'_>,
        router: Router,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Reason> {
        let StageSettings {
            message_metadata,
            mission_metadata,
            security_labels,
            message_authenticity,
            decode,
            schema_registry,
            transform,
            encryption,
            size_policy,
            pre_sink_policy,
            custody,
            priority_lanes,
            has_fields_in_clear,
            changes,
        } = settings;
        let is_costly = message_authenticity.enabled
            || encryption.enabled
            || custody.enabled
            || transform.is_on()
            || router.reads_payloads();
        Ok(Self {
            record_bytes: if is_costly { COSTLY_RECORD_BYTES } else { 0 },
            message_metadata: message_metadata.clone(),
            mission_metadata: mission_metadata.enabled.then(|| mission_metadata.clone()),
            security_labels: security_labels.enabled.then(|| security_labels.clone()),
            authenticity: message_authenticity
                .enabled
                .then(|| Authenticity::new(message_authenticity))
                .transpose()?,
            decoder: Decoder::new(decode, schema_registry)?,
            transform: transform
                .is_on()
                .then(|| Transform::new(transform, changes.clone()))
                .transpose()?,
            changes,
            keyring: Keyring::new(encryption, "encryption")?,
            has_fields_in_clear,
            size_policy: size_policy.enabled.then(|| size_policy.clone()),
            pre_sink_policy: pre_sink_policy.enabled.then(|| pre_sink_policy.clone()),
            custody: custody.enabled.then(|| custody.clone()),
            lanes: priority_lanes.enabled.then(|| Lanes::new(priority_lanes)),
            do_routes_read_payloads: router.reads_payloads(),
            router,
            metrics,
            is_after_spool: false,
        })
    }

    /// The same stages for records from a spool. They add what a record lacks, and check all.
    #[must_use]
    pub fn after_spool(self) -> Self {
        Self {
            is_after_spool: true,
            ..self
        }
    }

    /// The record's verdict, and its lane if it got as far as one.
    fn judge(
        &self,
        record: &mut Record,
        tally: &mut Tally,
        scratch: &mut String,
    ) -> (Verdict, Option<usize>) {
        let spooled = self
            .is_after_spool
            .then(|| Spooled::reopen(record, &self.keyring));
        let admitted = self.before_encryption(record, tally);
        let early = match admitted.map(|()| self.decode(record, tally)) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(Undecoded::Unavailable(cause))) => return (Verdict::Withhold(cause), None),
            Ok(Err(Undecoded::Rejected(rejection))) | Err(rejection) => Err(rejection),
        };
        let is_delete = self.is_marker(record);
        let early = match self.transform.as_ref().filter(|_| !is_delete) {
            Some(stage) => stage.apply(record, early),
            None => early.map(|()| Passage::Kept),
        };
        let in_clear = record
            .body()
            .filter(|_| self.do_routes_read_payloads)
            .cloned();
        if self.has_fields_in_clear && !record.is_sealed() {
            record.keep_unsealed();
        }
        // A refused record is sealed too, or the dead-letter stream would get it in clear.
        if let Err(reason) = self.encrypt(record) {
            tally.encryption_errors += 1;
            return (Verdict::Withhold(reason), None);
        }
        if let Some(spooled) = spooled {
            spooled.finish(record);
        }
        let lane = match early {
            Ok(Passage::Kept) => self.after_encryption(record, tally, scratch),
            Ok(Passage::Filtered(reason)) => return (Verdict::Filter(reason), None),
            Err(rejection) => Err(rejection),
        };
        let body = in_clear.as_ref();
        match lane {
            Ok(lane) => (self.router.route(Input { record, body }, is_delete), lane),
            Err(rejection) => (Verdict::Reject(rejection), None),
        }
    }

    fn is_marker(&self, record: &Record) -> bool {
        self.changes.as_ref().is_some_and(|it| it.is_marker(record))
    }

    fn before_encryption(&self, record: &mut Record, tally: &mut Tally) -> Result<(), Rejection> {
        self.message_metadata.apply(record);
        if let Some(stage) = &self.mission_metadata {
            stage.apply(record)?;
        }
        if let Some(stage) = &self.security_labels {
            stage.apply(record)?;
        }
        if let Some(stage) = &self.authenticity {
            tally.authenticity.count(stage.admit(record))?;
        }
        Ok(())
    }

    fn decode(&self, record: &mut Record, tally: &mut Tally) -> Result<(), Undecoded> {
        let Some(decoder) = self.decoder.as_ref().filter(|_| !self.is_marker(record)) else {
            return Ok(());
        };
        let applied = decoder.apply(record);
        tally.decoded += u64::from(matches!(applied, Ok(true)));
        tally.decode_errors += u64::from(matches!(applied, Err(Undecoded::Rejected(_))));
        applied.map(drop)
    }

    fn encrypt(&self, record: &mut Record) -> Result<(), Reason> {
        if let Some(sealer) = self.keyring.for_subject(&record.subject)
            && !record.is_sealed()
        {
            sealer
                .seal_record(record)
                .map_err(|cause| format!("the payload cannot be encrypted: {cause}"))?;
        }
        Ok(())
    }

    fn after_encryption(
        &self,
        record: &mut Record,
        tally: &mut Tally,
        scratch: &mut String,
    ) -> Result<Option<usize>, Rejection> {
        if let Some(stage) = &self.size_policy {
            tally.size_policy.count(stage.admit(record, scratch))?;
        }
        if let Some(stage) = &self.pre_sink_policy {
            tally.pre_sink_policy.count(stage.admit(record))?;
        }
        if let Some(stage) = &self.custody
            && record.custody.is_none()
        {
            record.custody = Some(stage.compute(record, scratch)?);
        }
        let Some(lanes) = &self.lanes else {
            return Ok(None);
        };
        let placement = tally.lanes.count(lanes.place(record))?;
        tally.defaulted_lanes += u64::from(placement.is_defaulted);
        Ok(Some(placement.lane))
    }

    fn judge_all(
        &self,
        part: impl IntoIterator<Item = (usize, Record)>,
    ) -> (Vec<(Option<usize>, Prepared)>, Tally) {
        let (mut tally, mut scratch) = (Tally::default(), String::new());
        let judged = part.into_iter().map(|(position, mut record)| {
            let (verdict, lane) = self.judge(&mut record, &mut tally, &mut scratch);
            // Sinks ask for this. Found here, it overlaps with the write of the batch before.
            if !matches!(verdict, Verdict::Filter(_)) {
                record.payload().format();
            }
            let prepared = Prepared {
                position,
                record: Arc::new(record),
                verdict,
            };
            (lane, prepared)
        });
        (judged.collect(), tally)
    }
}

impl Prepare for Stages {
    fn prepare(&self, batch: Vec<Record>) -> Vec<Prepared> {
        let mut tally = Tally::default();
        let shared = share(&batch, self.record_bytes);
        let mut records = batch.into_iter().enumerate();
        let parts = if let Some((pool, lengths)) = shared {
            let take = |length| Vec::from_iter(records.by_ref().take(length));
            let parts = Vec::from_iter(lengths.into_iter().map(take));
            // With one part to a job, a thread that waits for a core holds up little.
            let parts = parts.into_par_iter().with_max_len(1);
            pool.install(|| parts.map(|part| self.judge_all(part)).collect())
        } else {
            vec![self.judge_all(records)]
        };
        let judged = parts.into_iter().flat_map(|(judged, of_part)| {
            tally.add(&of_part);
            judged
        });
        let ordered = match self.lanes.as_ref().map(Lanes::schedule) {
            None => judged.map(|(_, prepared)| prepared).collect(),
            Some(mut schedule) => {
                let mut turns: Vec<_> = judged
                    .map(|(lane, prepared)| (lane.map(|lane| schedule.next_turn(lane)), prepared))
                    .collect();
                turns.sort_by_key(|(turn, _)| *turn);
                let active = schedule.active_lanes() as f64;
                self.metrics.set(Gauge::CurrentPriorityLanesActive, active);
                turns.into_iter().map(|(_, prepared)| prepared).collect()
            }
        };
        tally.publish(&self.metrics);
        ordered
    }

    fn expand(&self, batch: &mut [Record], room_bytes: usize) -> Option<Expanded> {
        let expansion = Expansion::new(self.decoder.as_ref()?, batch, room_bytes);
        let decode_part = |(first, part): (usize, &mut [Record])| {
            for (position, record) in (first..).zip(part) {
                // What a spool holds encrypted is opened, and so decoded, only when it is judged.
                let is_open =
                    !self.is_after_spool || self.keyring.for_subject(&record.subject).is_none();
                if is_open && !self.is_marker(record) {
                    expansion.decode(position, record);
                }
            }
        };
        if let Some((pool, lengths)) = share(batch, COSTLY_RECORD_BYTES) {
            let (count, mut rest) = (batch.len(), batch);
            let take = |length| Some((count - rest.len(), rest.split_off_mut(..length)?));
            let parts = lengths.into_iter().map_while(take);
            // The threads take the parts in order, so the room goes to the start of the batch.
            pool.install(|| parts.par_bridge().for_each(decode_part));
        } else {
            decode_part((0, batch));
        }
        Some(expansion.finish())
    }

    fn fanout(&self) -> Option<&dyn Fanout> {
        self.router.is_fanout().then_some(&self.router)
    }

    fn max_batch_records(&self) -> Option<usize> {
        let policy = self.size_policy.as_ref();
        policy.map(|policy| policy.max_batch_messages.usize())
    }
}
