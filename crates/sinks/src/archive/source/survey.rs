//! Sums up the listed messages into a plan.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use nats_sink_storage::archive::{ArchivePlan, Gaps, Life, Selection};

use super::contents::{Form, Share};
use super::listed::{Lack, Listed};
use super::merge::Expired;

pub(super) struct Survey {
    plan: ArchivePlan,
    /// The first message of each kind, and how many there are.
    lacking: BTreeMap<Lack, (Listed, u64)>,
    /// The life's first messages were lacking, so it has not been added yet.
    is_life_due: bool,
    /// The first message that is encrypted, and the first of which the log does not say.
    pub samples: [Option<Listed>; 2],
}

impl Survey {
    pub fn new(selection: Selection, last_commit: u64) -> Self {
        Self {
            plan: ArchivePlan {
                selection,
                last_commit,
                lives: Vec::new(),
                messages: 0,
                is_exact: true,
                encrypted: 0,
                expired_commits: 0,
                files: 0,
                refusals: Vec::new(),
                warnings: Vec::new(),
            },
            lacking: BTreeMap::new(),
            is_life_due: false,
            samples: [None, None],
        }
    }

    pub fn add(&mut self, message: Listed) {
        self.is_life_due |= message.begins_life;
        let is_wanted = message.share != Share::None;
        if let Some(lack) = message.lack.filter(|_| is_wanted) {
            self.lacking.entry(lack).or_insert((message, 0)).1 += 1;
            return;
        }
        self.extend_life(&message, is_wanted);
        if !is_wanted {
            return;
        }
        let (plan, is_encrypted) = (&mut self.plan, message.form.is_some_and(Form::is_encrypted));
        plan.messages += 1;
        plan.is_exact &= message.share == Share::All;
        plan.encrypted += u64::from(is_encrypted);
        plan.files += u64::from(!message.file.is_counted.swap(true, Relaxed));
        if is_encrypted || message.form.is_none() {
            self.samples[usize::from(!is_encrypted)].get_or_insert(message);
        }
    }

    fn extend_life(&mut self, message: &Listed, is_wanted: bool) {
        let (sequence, time_ns, lives) = (message.sequence, message.time_ns, &mut self.plan.lives);
        if std::mem::take(&mut self.is_life_due) {
            lives.push(Life {
                sequences: sequence..=sequence,
                times_ns: time_ns..=time_ns,
                messages: 0,
                gaps: Gaps::default(),
            });
        }
        let Some(life) = lives.last_mut() else { return };
        let (first, last) = life.sequences.clone().into_inner();
        if sequence - last > 1 {
            life.gaps.add(last + 1..=sequence - 1);
        }
        life.sequences = first..=sequence;
        life.times_ns = time_ns.min(*life.times_ns.start())..=time_ns.max(*life.times_ns.end());
        life.messages += u64::from(is_wanted);
    }

    /// `unlisted` is a file that is older than the log.
    pub fn finish(mut self, expired: &Expired, unlisted: Option<String>) -> ArchivePlan {
        self.plan.lives.retain(|life| life.messages > 0);
        self.plan.expired_commits = expired.commits;
        for (lack, (first, count)) in std::mem::take(&mut self.lacking) {
            let (why, sequence, path) =
                (lack.explanation(), first.sequence, first.file.shown_path());
            let problem =
                format!("{count} message(s) {why}. The first is sequence {sequence}, in {path}");
            match lack.can_be_accepted() {
                true => self.incomplete(problem),
                false => self.plan.refusals.push(problem),
            }
        }
        if expired.commits > 0 && !self.is_whole_since(expired.until_ns) {
            self.incomplete(format!(
                "the entries of {} commit(s) have left the log in _commits/, and their messages \
                 cannot be read without them",
                expired.commits
            ));
        }
        if let Some(path) = unlisted.filter(|_| !self.is_whole_since(i64::MIN)) {
            self.incomplete(format!(
                "the log in _commits/ was lost or has expired, and the messages of older files \
                 cannot be read without it. One is {path}"
            ));
        }
        self.warn_of_ends();
        self.plan
    }

    /// True if all sequences from a chosen one on are there, and go on until `time_ns` or their end.
    fn is_whole_since(&self, time_ns: i64) -> bool {
        let (asked, [life]) = (&self.plan.selection.sequences, &self.plan.lives[..]) else {
            return false;
        };
        *asked.start() > 1
            && life.sequences.start() == asked.start()
            && life.gaps.count == 0
            && (life.sequences.end() == asked.end() || *life.times_ns.end() > time_ns)
    }

    fn incomplete(&mut self, problem: String) {
        if self.plan.selection.accepts_incomplete {
            self.plan.warnings.push(problem);
        } else {
            let advice =
                "Put back what is missing, choose another range, or add --accept-incomplete";
            self.plan.refusals.push(format!("{problem}. {advice}"));
        }
    }

    fn warn_of_ends(&mut self) {
        let plan = &mut self.plan;
        let (first, last) = plan.selection.sequences.clone().into_inner();
        let [life] = &plan.lives[..] else { return };
        let (start, end) = life.sequences.clone().into_inner();
        if start > first && *plan.selection.times_ns.start() == i64::MIN {
            let gap = format!("the archive cannot give sequences {first} to {}", start - 1);
            plan.warnings.push(gap);
        }
        if end < last && last < u64::MAX {
            let gap = format!("the archive cannot give sequences {} to {last}", end + 1);
            plan.warnings.push(gap);
        }
    }
}
