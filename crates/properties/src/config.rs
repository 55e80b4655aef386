//! A changed example loads, and then its effective form means the same; or each fault names its
//! place. Neither shows the secret.

use std::fs;
use std::sync::LazyLock;

use nats_sink::config::Config;
use nats_sink_model::config::{ConfigErrors, REDACTED};
use serde_json::Value;

use crate::draw::Draw;
use crate::{PROJECT_ROOT, SECRET, Verdict, assert_fit_for_a_log};

/// Each example, with every default written out. None names a plugin, which a load would start.
static EXAMPLES: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let folder = |name| fs::read_dir(format!("{PROJECT_ROOT}/examples/{name}")).unwrap();
    let files = ["sinks", "uses"].into_iter().flat_map(folder);
    let mut paths = Vec::from_iter(files.map(|file| file.unwrap().path()));
    paths.retain(|path| !path.ends_with("plugin.json"));
    paths.sort();
    let with_defaults = |path| {
        let text = fs::read(path).unwrap();
        let mut whole = effective(&load(&text).unwrap());
        restore_secrets(&mut whole, &serde_json::from_slice(&text).unwrap());
        whole
    };
    paths.iter().map(with_defaults).collect()
});

fn load(text: &[u8]) -> Result<Config, ConfigErrors> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    Config::load(file.path())
}

fn effective(config: &Config) -> Value {
    serde_json::from_str(&config.redacted().to_string()).unwrap_or_default()
}

/// What was hidden becomes what was written, or goes if it was a default.
fn restore_secrets(shown: &mut Value, written: &Value) {
    match shown {
        Value::String(text) if text.contains(REDACTED) => *shown = written.clone(),
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                restore_secrets(item, &written[at]);
            }
        }
        Value::Object(members) => members.retain(|key, member| {
            let is_default = *member == REDACTED && written.get(key).is_none();
            restore_secrets(member, &written[key]);
            !is_default
        }),
        _ => {}
    }
}

pub fn check(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let mut config = EXAMPLES[draw.below(EXAMPLES.len())].clone();
    for _ in 0..=draw.below(3) {
        // Half of the changes go to the sink, in which the examples differ.
        match config.get_mut("sink").filter(|_| draw.one_in(2)) {
            Some(sink) => change(sink, draw),
            None => change(&mut config, draw),
        }
    }
    if let Some(Value::Object(nats)) = config.get_mut("nats") {
        nats.insert("token".into(), SECRET.into());
    }
    let mut text = format!("{config:#}").into_bytes();
    if draw.one_in(4) {
        draw.damage(&mut text);
    }
    match load(&text) {
        Ok(config) => check_loaded(&config, &text),
        Err(errors) => check_refused(&errors, &text),
    }
}

/// Replaces or removes one value below this one, or gives its list one more item.
fn change(value: &mut Value, draw: &mut Draw<'_>) {
    let mut inner: Vec<_> = match value {
        Value::Object(members) if draw.one_in(16) => {
            let key = members.keys().nth(draw.below(members.len())).cloned();
            return drop(members.remove(&key.unwrap_or_default()));
        }
        Value::Array(items) if items.is_empty() || draw.one_in(4) => {
            return items.push(items.last().cloned().unwrap_or_else(|| draw.text().into()));
        }
        Value::Object(members) => members.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if !inner.is_empty() && !draw.one_in(32) {
        return change(inner.swap_remove(draw.below(inner.len())), draw);
    }
    *value = match &*value {
        _ if draw.one_in(4) => serde_json::from_str(&draw.json(1)).unwrap_or_default(),
        Value::Bool(truth) => (!truth).into(),
        Value::Number(_) => (draw.any::<u64>() >> draw.below(64)).into(),
        Value::String(text) => String::from_utf8_lossy(&draw.damaged(text.as_bytes())).into(),
        _ => draw.text().into(),
    };
}

fn check_loaded(config: &Config, text: &[u8]) -> Verdict {
    let shown = effective(config);
    assert!(!format!("{shown} {config:?}").contains(SECRET), "{shown}");
    for warning in &config.warnings {
        assert_fit_for_a_log(warning);
    }
    // The other parser may lack the range for a number.
    let Ok(written) = serde_json::from_slice(text) else {
        return "loaded";
    };
    let mut whole = shown.clone();
    restore_secrets(&mut whole, &written);
    let again = load(whole.to_string().as_bytes());
    let again = again.unwrap_or_else(|errors| panic!("{errors}\n{whole}"));
    assert_eq!(effective(&again), shown);
    "loaded"
}

fn check_refused(errors: &ConfigErrors, text: &[u8]) -> Verdict {
    assert!(!errors.0.is_empty(), "{}", text.escape_ascii());
    for fault in &errors.0 {
        assert_fit_for_a_log(fault);
        let parts = Vec::from_iter(fault.split(':'));
        let number = |place: usize| parts[place].parse::<usize>().expect(fault);
        let mut lines = text.split(|byte| *byte == b'\n');
        let line = lines.nth(number(1) - 1).expect(fault);
        assert!((1..=line.len() + 1).contains(&number(2)), "{fault}");
    }
    "refused"
}
