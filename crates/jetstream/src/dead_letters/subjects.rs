//! The subject under which a stream stores a letter, which its subject transform can change.

use nats_sink_model::record::SubjectPattern;

use crate::stream::{StreamInfo, SubjectTransform};

/// Matches the stored subject of each new letter. It has wildcards where the transform computes
/// tokens, as `partition` does.
pub(super) fn stored_subject(stream: &StreamInfo, subject: &SubjectPattern) -> SubjectPattern {
    let transform = stream.config.subject_transform.as_ref();
    transform
        .and_then(|it| transformed(it, subject))
        .unwrap_or_else(|| subject.clone())
}

/// Filters for all the letters on `subject`, those from before the transform too. No two overlap.
pub(crate) fn letter_filters(stream: &StreamInfo, subject: &SubjectPattern) -> Vec<SubjectPattern> {
    let stored = stored_subject(stream, subject);
    let original = (!stored.covers(subject)).then(|| subject.clone());
    [stored].into_iter().chain(original).collect()
}

/// `None` if the transform leaves the subject alone.
fn transformed(transform: &SubjectTransform, subject: &str) -> Option<SubjectPattern> {
    let source = match transform.src.as_str() {
        "" => ">",
        source => source,
    };
    if !SubjectPattern::new(source).ok()?.matches(subject) {
        return None;
    }
    let pairs = source.split('.').zip(subject.split('.'));
    let wildcards = Vec::from_iter(pairs.filter(|(it, _)| *it == "*").map(|(_, token)| token));
    let rest = subject.splitn(source.split('.').count(), '.').last()?;
    let mut tokens = Vec::new();
    for token in transform.dest.split('.') {
        let token = if token == ">" {
            rest
        } else {
            mapped(token, &wildcards)
        };
        tokens.push(token);
        if token == ">" {
            break;
        }
    }
    SubjectPattern::new(&tokens.join(".")).ok()
}

/// What a token of the destination becomes: itself, a token of the subject, or a wildcard.
fn mapped<'a>(token: &'a str, wildcards: &[&'a str]) -> &'a str {
    let wildcard = |number: &str| {
        let index = number.trim().parse::<usize>().ok()?.checked_sub(1)?;
        wildcards.get(index).copied()
    };
    let Some(call) = token.strip_prefix("{{") else {
        return token.strip_prefix('$').and_then(wildcard).unwrap_or(token);
    };
    let mut parts = call.split(['(', ')']);
    let function = parts.next().unwrap_or_default().trim().to_lowercase();
    match function.as_str() {
        "wildcard" => parts.next().and_then(wildcard).unwrap_or("*"),
        "partition" | "random" | "left" | "right" => "*",
        // The others split a token into any number.
        _ => ">",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_transform_gives_a_pattern_for_the_stored_subject() {
        for (src, dest, stored) in [
            ("dead.*.*", "kept.{{wildcard(2)}}.$1", Some("kept.b.a")),
            ("dead.*.b", "kept.{{ Wildcard( 1 ) }}", Some("kept.a")),
            ("dead.>", "kept.>", Some("kept.a.b")),
            ("", "kept.>", Some("kept.dead.a.b")),
            ("dead.*.*", "{{partition(3,1)}}.$2", Some("*.b")),
            ("dead.*.*", "kept.{{split(1,-)}}.$2", Some("kept.>")),
            ("other.>", "kept.>", None),
        ] {
            let (src, dest) = (src.into(), dest.into());
            let found = transformed(&SubjectTransform { src, dest }, "dead.a.b");
            assert_eq!(found.as_deref(), stored);
        }
    }
}
