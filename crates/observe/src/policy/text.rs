//! The kinds of text that a policy's sections share.

use std::collections::HashSet;

use nats_sink_model::config::setting::{First, Shape};
use nats_sink_model::config::{EnvName, Map, Reader, Secret, nearest};
use nats_sink_model::metrics::Spec;
use nats_sink_model::text;
use nats_sink_net::endpoint::NEEDS_HTTPS;
use url::{Host, Url};

use crate::pattern::NamePattern;

/// Letters, digits and `marks`.
pub fn word(
    text: &str,
    longest: usize,
    first: First,
    marks: &'static str,
) -> Result<String, String> {
    let start = first.clause();
    Shape::new(first, marks, longest).check_or(
        text.trim(),
        format_args!("must be 1 to {longest} letters, digits or any of `{marks}`{start}"),
    )
}

/// ASCII without spaces.
pub fn printable(text: &str, longest: usize) -> Result<String, String> {
    let text = text.trim();
    let fits =
        (1..=longest).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic());
    keep_if(fits, text, || {
        format!("must be 1 to {longest} printable ASCII characters, with no space")
    })
}

/// Not blank, on one line, and without any of `banned`. A space there bans all white space.
pub fn line(text: &str, longest: usize, banned: &str) -> Result<String, String> {
    let text = text.trim();
    let is_banned = |found: char| {
        matches!(found, '\0' | '\r' | '\n')
            || banned.contains(if found.is_whitespace() { ' ' } else { found })
    };
    let fits = (1..=longest).contains(&text.chars().count()) && !text.contains(is_banned);
    keep_if(fits, text, || match banned {
        "" => format!("must be 1 to {longest} characters on one line"),
        _ => format!("must be 1 to {longest} characters on one line, with none of `{banned}`"),
    })
}

pub fn keep_if(
    holds: bool,
    text: &str,
    allowed: impl FnOnce() -> String,
) -> Result<String, String> {
    if holds {
        Ok(text.to_owned())
    } else {
        Err(allowed())
    }
}

/// Such as `eu-west-1`.
pub fn region(text: &str, example: &str) -> Result<String, String> {
    let text = text.trim();
    let is_lower =
        |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_region = match &text.split('-').collect::<Vec<_>>()[..] {
        [area, place @ .., number] => {
            let is_digit = number.len() == 1 && number.starts_with(|c: char| c.is_ascii_digit());
            area.len() > 1
                && is_lower(area)
                && !place.is_empty()
                && place.iter().all(is_lower)
                && is_digit
        }
        _ => false,
    };
    keep_if(is_region && text.len() <= 64, text, || {
        format!("must be a region, such as {example}")
    })
}

/// Parts of a name that suggest a secret, or a value that differs from message to message.
const SENSITIVE: [&str; 17] = [
    "bearer",
    "classification",
    "credential",
    "file",
    "host",
    "key",
    "label",
    "message",
    "mission",
    "password",
    "path",
    "private",
    "secret",
    "subject",
    "table",
    "token",
    "user",
];

/// Refuses text that holds a sensitive word, or one of `more`.
pub fn harmless(text: String, more: &[&str]) -> Result<String, String> {
    without(text, &[&SENSITIVE[..], more].concat())
}

pub fn without(text: String, words: &[&str]) -> Result<String, String> {
    let lower = text.to_lowercase();
    match words.iter().find(|word| lower.contains(**word)) {
        Some(word) => Err(format!(
            "must not hold \"{word}\", which suggests something that is not to be shared"
        )),
        None => Ok(text),
    }
}

type Rule = fn(&str) -> Result<String, String>;

/// Checks and tidies a map whose names, ignoring case, must differ.
pub fn check_pairs(
    pairs: &mut Map<String>,
    field: &str,
    most: usize,
    [name_rule, value_rule]: [Rule; 2],
    reader: &mut Reader,
) {
    reader.require(
        pairs.len() <= most,
        field,
        &format!("must hold at most {most} entries"),
    );
    let mut seen = HashSet::new();
    for (name, value) in std::mem::take(pairs) {
        match (name_rule(&name), value_rule(&value)) {
            (Err(allowed), _) => reader.fault(field, format!("each name {allowed}")),
            (_, Err(allowed)) => reader.fault(field, format!("each value {allowed}")),
            (Ok(name), Ok(value)) => {
                reader.require(
                    seen.insert(name.to_lowercase()),
                    field,
                    "must not hold a name twice, in any case",
                );
                pairs.insert(name, value);
            }
        }
    }
}

/// Header names, each with the variable that holds its value.
pub fn check_headers(headers: &mut Map<String>, reader: &mut Reader) {
    let name: Rule = |text| word(text, 128, First::Any, "!#$%&'*+-.^_`|~");
    let variable: Rule = |text| Variable::new(text).map(|name| name.to_string());
    check_pairs(headers, "headers_env", usize::MAX, [name, variable], reader);
}

/// An `http` or `https` URL with no login, query or fragment.
pub fn web_url(text: &str) -> Result<Url, String> {
    let text = line(text, 512, " ")?;
    let url = Url::parse(&text).map_err(|error| format!("must be a URL: {error}"))?;
    let has = |part: Option<&str>| part.is_some_and(|part| !part.is_empty());
    // The parser would mend `https:///path` by making the path a host.
    let names_host = text
        .split_once("://")
        .is_some_and(|(_, rest)| !rest.starts_with('/'));
    Err(match url.scheme() {
        "http" | "https" if !names_host => "must name a host",
        "http" | "https" if !url.username().is_empty() || url.password().is_some() => {
            "must hold no login"
        }
        "http" | "https" if has(url.query()) || has(url.fragment()) => {
            "must have no query or fragment"
        }
        "http" | "https" => return Ok(url),
        _ => "must start with https:// or http://",
    }
    .into())
}

/// Secrets go to `address`, so plain HTTP to another machine needs the section's `allow_http`.
pub fn require_https(
    field: &str,
    address: Option<&str>,
    allow_http: Option<bool>,
    reader: &mut Reader,
) {
    let Some(url) = address.and_then(|text| Url::parse(text).ok()) else {
        return;
    };
    let is_local = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address == std::net::Ipv4Addr::LOCALHOST,
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    let is_allowed = url.scheme() == "https" || is_local || allow_http == Some(true);
    reader.require(is_allowed, field, NEEDS_HTTPS);
}

/// A web URL with this path.
pub fn url_with_path(text: &str, path: &str) -> Result<String, String> {
    keep_if(web_url(text)?.path() == path, text.trim(), || {
        format!("must have the path {path}")
    })
}

text! {
    /// A web URL without a path.
    pub struct BaseUrl = |text| url_with_path(text, "/").map(|url| url.trim_end_matches(['/', '?', '#']).into())
}

text! {
    pub struct HostName = |text| line(text, 4096, " /")
}

text! {
    pub struct FilePath = |text| line(text, 4096, "")
}

text! {
    /// The name of an environment variable.
    pub struct Variable = |text| word(text, 128, First::LetterOrUnderscore, "_")
}

/// The value of the variable that `field` names.
pub fn secret(variable: &str, field: &str) -> Result<Secret, String> {
    EnvName::new(variable)?.secret(field)
}

text! {
    pub struct MetricName = |text| keep_if(Spec::named(text.trim()).is_some(), text.trim(), || {
        let names: Vec<_> = Spec::all().map(|spec| spec.name).collect();
        let hint = nearest(text, &names).map(|meant| format!("; did you mean \"{meant}\"?"));
        format!("must be a metric that `list-metrics --include-extra` lists{}", hint.unwrap_or_default())
    })
}

text! {
    pub struct MetricPattern = |text| line(text, 4096, "")
}

impl MetricPattern {
    /// A `[` that is never closed stands for itself, and no name holds one.
    pub fn matches(&self, name: &str) -> bool {
        self.parse::<NamePattern>()
            .is_ok_and(|pattern| pattern.matches(name))
    }
}

text! {
    /// What stands before a name in StatsD.
    pub struct Prefix = |text| word(text.trim().trim_end_matches('.'), 128, First::LetterOrUnderscore, "-._")
}
