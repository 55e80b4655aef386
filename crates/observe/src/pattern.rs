//! Patterns that select metrics by name.

use std::str::FromStr;

/// `*`, `?`, `[abc]` and `[!abc]`, as in a shell. Case matters.
#[derive(Clone, Debug)]
pub struct NamePattern(glob::Pattern);

impl NamePattern {
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}

impl FromStr for NamePattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // `**` means something of its own only in paths.
        let mut characters: Vec<char> = text.chars().collect();
        characters.dedup_by(|next, previous| (*previous, *next) == ('*', '*'));
        let pattern = glob::Pattern::new(&String::from_iter(characters));
        pattern
            .map(Self)
            .map_err(|_| "a `[` needs a character or more, and then a `]`")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_must_match_the_whole_name() {
        let matches = |text: &str| {
            text.parse::<NamePattern>()
                .unwrap()
                .matches("fetch_seconds.max")
        };
        for text in ["*", "fetch**", "*.ma?", "*.m[ai][!n]", "[a-f]*"] {
            assert!(matches(text), "{text}");
        }
        for text in ["", "fetch_seconds", "FETCH*", "*.[!m]*"] {
            assert!(!matches(text), "{text}");
        }
    }
}
