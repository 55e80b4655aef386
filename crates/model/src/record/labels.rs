//! Labels: trimmed, without blanks or repeats, in the order given.

use derive_more::Deref;
use indexmap::IndexSet;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deref)]
#[deref(forward)]
pub struct Labels(Vec<String>);

impl Labels {
    /// From text such as `billing; urgent`.
    pub fn parse(text: &str) -> Self {
        text.split(';').collect()
    }

    /// The form for a single column or field. `None` when there are no labels.
    pub fn joined(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0.join(";"))
    }
}

impl<'a> FromIterator<&'a str> for Labels {
    fn from_iter<I: IntoIterator<Item = &'a str>>(labels: I) -> Self {
        let trimmed = labels.into_iter().map(crate::config::trim);
        let distinct: IndexSet<_> = trimmed.filter(|label| !label.is_empty()).collect();
        Self(distinct.into_iter().map(str::to_owned).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_and_repeats_are_dropped_and_order_is_kept() {
        assert_eq!(
            Labels::parse(" b ; a;;b ;c,d; ").joined().unwrap(),
            "b;a;c,d"
        );
        assert_eq!(Labels::parse(" ; ").joined(), None);
    }
}
