//! How long writes take, in buckets that Prometheus can add up across workers.

/// The upper bounds. A last bucket takes what is above them.
const BOUNDS_SECONDS: [f64; 15] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0,
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    counts: [u64; BOUNDS_SECONDS.len() + 1],
    pub sum_seconds: f64,
}

impl Histogram {
    pub fn observe(&mut self, seconds: f64) {
        self.counts[BOUNDS_SECONDS.partition_point(|bound| *bound < seconds)] += 1;
        self.sum_seconds += seconds;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each bound, infinity last, with the number of values up to and including it.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        let totals = self.counts.iter().scan(0, |total, count| {
            *total += count;
            Some(*total)
        });
        let bounds = BOUNDS_SECONDS.into_iter().chain([f64::INFINITY]);
        bounds.zip(totals)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_holds_every_value_up_to_and_including_its_bound() {
        let mut histogram = Histogram::default();
        for seconds in [0.001, 0.002, 61.0] {
            histogram.observe(seconds);
        }
        let buckets: Vec<_> = histogram.buckets().collect();
        assert_eq!(buckets[..2], [(0.001, 1), (0.0025, 2)]);
        assert_eq!(buckets[14..], [(60.0, 2), (f64::INFINITY, 3)]);
    }
}
