//! NATS subject patterns.

crate::text! {
    /// Dot-separated tokens, in which `*` stands for one token and a final `>` for one or more.
    pub struct SubjectPattern = |text| check_pattern(text).map(|()| text.to_owned())
}

fn check_pattern(text: &str) -> Result<(), String> {
    let mut tokens = text.split('.').peekable();
    while let Some(token) = tokens.next() {
        let problem = match token {
            "" => "it has an empty token",
            ">" if tokens.peek().is_some() => "`>` may only be the last token",
            "*" | ">" => continue,
            _ if token.contains(['*', '>']) => "a wildcard must be a whole token",
            _ if token.contains(crate::config::is_space) => "it holds white space",
            _ => continue,
        };
        return Err(format!(
            "must be a subject such as orders.* or orders.>, but {problem}"
        ));
    }
    Ok(())
}

impl SubjectPattern {
    pub fn is_literal(&self) -> bool {
        !self.contains(['*', '>'])
    }

    pub fn matches(&self, subject: &str) -> bool {
        self.agrees_with(
            subject,
            |_| false,
            |ours, theirs| ours == "*" || ours == theirs,
        )
    }

    /// True if it matches every subject that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.agrees_with(
            other,
            |_| false,
            |ours, theirs| ours == theirs || (ours == "*" && theirs != ">"),
        )
    }

    /// True if some subject matches both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.agrees_with(
            other,
            |theirs| theirs == ">",
            |ours, theirs| ours == theirs || ours == "*" || theirs == "*",
        )
    }

    /// The pattern of the subjects that match both, if any does.
    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let (mut ours, mut theirs) = (self.split('.'), other.split('.'));
        let mut tokens = Vec::new();
        while let (Some(one), Some(another)) = (ours.next(), theirs.next()) {
            match (one, another) {
                (">", _) => tokens.extend([another].into_iter().chain(&mut theirs)),
                (_, ">") => tokens.extend([one].into_iter().chain(&mut ours)),
                ("*", narrower) | (narrower, _) => tokens.push(narrower),
            }
        }
        Self::new(&tokens.join("."))
            .ok()
            .filter(|_| self.overlaps(other))
    }

    fn agrees_with(
        &self,
        other: &str,
        takes_the_rest: impl Fn(&str) -> bool,
        tokens_agree: impl Fn(&str, &str) -> bool,
    ) -> bool {
        let mut their_tokens = other.split('.');
        for ours in self.split('.') {
            match their_tokens.next() {
                Some(theirs) if ours == ">" || takes_the_rest(theirs) => return true,
                Some(theirs) if tokens_agree(ours, theirs) => {}
                _ => return false,
            }
        }
        their_tokens.next().is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> SubjectPattern {
        SubjectPattern::new(text).unwrap()
    }

    #[test]
    fn wildcards_match_whole_tokens() {
        assert!(pattern("a.*.c").matches("a.b.c") && pattern("a.>").matches("a.b.c"));
        assert!(!pattern("a.*").matches("a.b.c") && !pattern("a.>").matches("a"));
        assert!(!pattern("a.b").matches("a.*"));
    }

    #[test]
    fn covering_is_one_way_and_overlapping_is_not() {
        assert!(
            pattern("a.>").covers(&pattern("a.*.c")) && !pattern("a.*").covers(&pattern("a.>"))
        );
        assert!(
            pattern("a.*").overlaps(&pattern("*.b")) && pattern("a.b.c").overlaps(&pattern("a.>"))
        );
        assert!(!pattern("a.*").overlaps(&pattern("a.b.>")));
    }

    #[test]
    fn malformed_patterns_are_refused() {
        for text in ["", "a..b", "a.", "a.>.b", "a*", "a b", "a\x1f"] {
            assert!(SubjectPattern::new(text).is_err(), "{text}");
        }
    }
}
