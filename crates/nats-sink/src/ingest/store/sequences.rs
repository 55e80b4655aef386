//! A set of a stream's sequences, which takes memory only for each gap between them.

use std::collections::BTreeMap;

/// The first and the last of each unbroken run.
#[derive(Default)]
pub(super) struct Sequences(BTreeMap<u64, u64>);

impl Sequences {
    fn run_before(&self, sequence: u64) -> Option<(u64, u64)> {
        let (first, last) = self.0.range(..=sequence).next_back()?;
        Some((*first, *last))
    }

    pub fn contains(&self, sequence: u64) -> bool {
        self.run_before(sequence)
            .is_some_and(|(_, last)| sequence <= last)
    }

    /// False if it was there already.
    pub fn insert(&mut self, sequence: u64) -> bool {
        let first = match self.run_before(sequence) {
            Some((_, last)) if sequence <= last => return false,
            Some((first, last)) if last + 1 == sequence => first,
            _ => sequence,
        };
        let following = sequence
            .checked_add(1)
            .and_then(|next| self.0.remove(&next));
        self.0.insert(first, following.unwrap_or(sequence));
        true
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|(first, last)| *first..=*last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_sequences_join_in_whatever_order_they_come() {
        let mut set = Sequences::default();
        let added = [5, 1, 3, 2, 3, u64::MAX, 4, 7, 5].map(|it| set.insert(it));
        assert_eq!(
            added,
            [true, true, true, true, false, true, true, true, false]
        );
        assert_eq!(Vec::from_iter(set.iter()), [1, 2, 3, 4, 5, 7, u64::MAX]);
        assert_eq!(set.0.len(), 3);
        assert_eq!(
            [0, 1, 5, 6].map(|it| set.contains(it)),
            [false, true, true, false]
        );
    }
}
