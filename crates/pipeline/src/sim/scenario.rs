//! What a seed decides: the config, the traffic and the faults.

use std::time::Duration;

use fastrand::Rng;
use nats_sink_model::config::{Int, Setting};
use nats_sink_model::record::Timestamp;
use nats_sink_model::sink::{Gather, OptionalWait, SinkProfile};

use crate::delivery::DeliveryConfig;
use crate::engine::Settings;
use crate::ports::{Leg, Route, SourceLimits};
use crate::stages::Stages;
use crate::stages::tests::Bench;

pub const LARGEST_MESSAGE_BYTES: usize = 20_000;
pub const LANES: [&str; 3] = ["fast", "usual", "slow"];
pub const FAULTS_END: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    Healthy,
    Ignored,
    Filtered,
    RefusedByStage,
    RefusedByTarget(usize),
    /// Like a trigger, the target refuses it without saying that it is at fault.
    SuspectedByTarget(usize),
    /// May be neither stored nor dead-lettered.
    Withheld,
}

#[derive(Clone)]
pub struct Message {
    pub published_at: Duration,
    pub bytes: usize,
    pub nature: Nature,
    pub route: Route,
    /// Its place in [`LANES`].
    pub lane: usize,
}

impl Message {
    pub fn required_targets(&self) -> impl Iterator<Item = usize> {
        self.route
            .iter()
            .filter(|leg| leg.optional.is_none())
            .map(|leg| leg.target)
    }

    pub fn has_only_optional_targets(&self) -> bool {
        self.required_targets().next().is_none()
    }

    pub fn is_refused_by(&self, target: usize) -> bool {
        [
            Nature::RefusedByTarget(target),
            Nature::SuspectedByTarget(target),
        ]
        .contains(&self.nature)
    }

    pub fn deserves_dead_letter(&self) -> bool {
        let may_count = |leg: &&Leg| leg.optional.is_none() || self.has_only_optional_targets();
        let mut counting = self.route.iter().filter(may_count);
        self.nature == Nature::RefusedByStage || counting.any(|leg| self.is_refused_by(leg.target))
    }
}

/// The chance of each fault, each time that it could happen.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults {
    pub outage: f64,
    pub record_retry: f64,
    /// A table starts to refuse every row for a while, as it would a bad one.
    pub broken_table: f64,
    pub lost_reply: f64,
    pub hang: f64,
    pub dead_letter_failure: f64,
    pub lost_answer: f64,
    pub crash: f64,
    pub restart: f64,
    /// Never set by a seed: no engine can survive it.
    pub false_commit: f64,
}

impl Faults {
    /// Nothing fails, though the worker may be stopped and started.
    pub fn are_only_restarts(&self) -> bool {
        *self == self.restarts_alone()
    }

    fn restarts_alone(&self) -> Self {
        Self {
            restart: self.restart,
            ..Self::default()
        }
    }

    /// Only these can cost a message a delivery without the engine's leave.
    pub fn can_waste_deliveries(&self) -> bool {
        self.lost_answer + self.crash + self.restart > 0.0
    }
}

pub struct Scenario {
    pub seed: u64,
    pub settings: Settings,
    pub faults: Faults,
    /// One for each of [`LANES`], if lanes are on.
    pub lane_weights: Option<[usize; 3]>,
    pub messages: Vec<Message>,
}

impl std::fmt::Debug for Scenario {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (
            &self.settings,
            self.faults,
            self.lane_weights,
            self.messages.len(),
        )
            .fmt(formatter)
    }
}

fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

impl Scenario {
    pub fn from_seed(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let mut settings = settings(random);
        let routes: Vec<_> = (0..3)
            .map(|_| route(random, settings.targets.len()))
            .collect();
        let poison = pick(random, &[0.0, 0.02, 0.3]);
        let spread_ms = pick(random, &[1, 5_000, 50_000]);
        let lane_weights = (random.u8(..3) == 0).then(|| LANES.map(|_| random.usize(1..4)));
        let mut messages: Vec<_> = (0..random.usize(1..300))
            .map(|_| Message {
                published_at: Duration::from_millis(random.u64(..spread_ms)),
                bytes: pick(random, &[0, 100, 100, 100, 3000, LARGEST_MESSAGE_BYTES]),
                nature: nature(random, poison, settings.targets.len()),
                route: routes[random.usize(..routes.len())].clone(),
                lane: lane_weights.map_or(0, |_| random.usize(..LANES.len())),
            })
            .collect();
        messages.sort_by_key(|message| message.published_at);
        let mut sometimes = |chance: f64| if random.u8(..3) == 0 { chance } else { 0.0 };
        let mut faults = Faults {
            outage: sometimes(0.1),
            record_retry: sometimes(0.1),
            lost_reply: sometimes(0.1),
            hang: sometimes(0.05),
            dead_letter_failure: sometimes(0.5),
            lost_answer: sometimes(0.1),
            crash: sometimes(0.01),
            restart: sometimes(0.01),
            ..Faults::default()
        };
        faults = pick(random, &[faults, faults, faults, faults.restarts_alone()]);
        match random.u8(..8) {
            0 => faults.broken_table = 0.1,
            1 => suspect_two(random, &mut messages),
            2 => messages.iter_mut().for_each(make_targets_optional),
            _ => {}
        }
        // No draw decides it, so that the odd seeds which tests name keep their scenarios.
        if seed.is_multiple_of(2) {
            for gather in settings.targets.iter_mut().flat_map(|it| &mut it.gather) {
                gather.in_parts_up_to_bytes = Some(pick(random, &[50_000, usize::MAX]));
            }
        }
        Self {
            seed,
            settings,
            faults,
            lane_weights,
            messages,
        }
    }

    /// The real stages, with nothing on but the lanes.
    pub fn lanes(&self) -> Option<Stages> {
        let lane = |(name, weight)| {
            format!(r#"{{"name": "{name}", "priorities": "{name}", "weight": {weight}}}"#)
        };
        let lanes: Vec<_> = LANES.iter().zip(self.lane_weights?).map(lane).collect();
        let section = format!(
            r#""priority_lanes": {{"enabled": true, "default_lane": "usual", "lanes": [{}]}}"#,
            lanes.join(",")
        );
        Some(Bench::new(&section).stages)
    }
}

fn settings(random: &mut Rng) -> Settings {
    let delivery = format!(
        r#"{{"batch_size": {}, "max_in_flight_batches": {}, "max_in_flight_bytes": {}, "max_retries": {},
            "retry_backoff_ms": {}, "retry_backoff_max_ms": 4000, "retry_backoff_mode": "{}", "retry_jitter": "{}",
            "temporary_failure_action": "{}", "in_progress": {{"enabled": {}, "interval_ms": 700, "max_heartbeats": 3}}}}"#,
        pick(random, &[1, 7, 100]),
        pick(random, &[1, 1, 4]),
        pick(random, &[65_536, 300_000, 64 << 20]),
        pick(random, &[0, 2, 1000]),
        pick(random, &[0, 100, 3000]),
        pick(random, &["fixed", "linear", "exponential"]),
        pick(random, &["none", "full", "equal"]),
        pick(random, &["nak", "nak", "leave_unacked"]),
        random.bool(),
    );
    let target = |random: &mut Rng| SinkProfile {
        order_free: random.bool(),
        gather: (random.u8(..4) == 0).then(|| Gather {
            max_records: pick(random, &[10, 5000]),
            max_age: Duration::from_secs(pick(random, &[1, 7])),
            in_parts_up_to_bytes: None,
        }),
    };
    let mut delivery = DeliveryConfig::from_json(&delivery).unwrap();
    // It takes no draw of its own, so that the seeds which tests name keep their scenarios.
    if random.get_seed() & 4 == 0 {
        delivery.backlog_batch_size = Int::new(delivery.batch_size.get() * 10);
    }
    Settings {
        delivery,
        max_batch_records: pick(random, &[None, None, Some(3)]),
        source: SourceLimits {
            ack_wait: Duration::from_secs(pick(random, &[2, 30])),
            max_deliveries: pick(random, &[None, None, Some(1), Some(3), Some(6)]),
            max_unacknowledged: pick(random, &[None, Some(5), Some(1000)]),
            max_message_bytes: LARGEST_MESSAGE_BYTES,
            needs_records: false,
        },
        targets: (0..pick(random, &[1, 1, 2, 3]))
            .map(|_| target(random))
            .collect(),
        has_dead_letters: random.u8(..5) > 0,
        dead_letters_per_minute: pick(random, &[None, None, Some(10)]),
        finite: random.bool(),
        started_at: Timestamp::from_nanos(0),
    }
}

/// One target is required; each of the others is required, optional or left out.
fn route(random: &mut Rng, targets: usize) -> Route {
    let anchor = random.usize(..targets);
    let waits = [
        None,
        Some(None),
        Some(Some(OptionalWait::LOCAL)),
        Some(Some(OptionalWait::REMOTE)),
    ];
    let leg = |target| {
        let optional = if target == anchor {
            None
        } else {
            pick(random, &waits)?
        };
        Some(Leg { target, optional })
    };
    (0..targets).filter_map(leg).collect()
}

/// They may have to wait for good, so they are too few and too small to fill any limit.
fn suspect_two(random: &mut Rng, messages: &mut [Message]) {
    for _ in 0..2 {
        let message = &mut messages[random.usize(..messages.len())];
        message.nature = Nature::SuspectedByTarget(message.route[0].target);
        message.bytes = 0;
    }
}

fn make_targets_optional(message: &mut Message) {
    let optional = |leg: &Leg| Leg {
        optional: leg.optional.or(Some(OptionalWait::REMOTE)),
        ..*leg
    };
    message.route = message.route.iter().map(optional).collect();
}

fn nature(random: &mut Rng, poison: f64, targets: usize) -> Nature {
    if random.f64() >= poison {
        return Nature::Healthy;
    }
    let refused = Nature::RefusedByTarget(random.usize(..targets));
    let rare = if random.u8(..8) == 0 {
        Nature::Withheld
    } else {
        refused
    };
    match pick(
        random,
        &[Nature::Ignored, Nature::RefusedByStage, refused, rare],
    ) {
        // It takes no draw of its own, so that the seeds which tests name keep their scenarios.
        Nature::Ignored if random.get_seed() & 2 == 0 => Nature::Filtered,
        nature => nature,
    }
}
