//! Canonical JSON is, byte for byte, what Python prints. Hashes and signatures depend on it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use nats_sink_model::json::{Json, Style, WriteJson, push_canonical};
use serde_json::Value;

use crate::draw::Draw;
use crate::{PROJECT_ROOT, Verdict};

const STYLES: [Style; 3] = [
    Style::CANONICAL,
    Style::CANONICAL_ASCII,
    Style::CANONICAL.pretty(true),
];

/// Answers each line with the text in those styles. It ends when this process closes its input.
const ORACLE: &str = r#"
import json, sys
compact = {"separators": (",", ":")}
styles = [compact | {"ensure_ascii": False}, compact, {"ensure_ascii": False, "indent": 2}]
for line in sys.stdin.buffer:
    value = json.loads(json.loads(line))
    try:
        texts = [json.dumps(value, sort_keys=True, allow_nan=False, **style) for style in styles]
    except ValueError:
        texts = None
    print(json.dumps(texts), flush=True)
"#;

static PYTHON: LazyLock<Mutex<Child>> = LazyLock::new(|| {
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        r#"exec "$(scripts/obtain venv)/bin/python" -c "$0""#,
        ORACLE,
    ]);
    shell
        .current_dir(PROJECT_ROOT)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    Mutex::new(shell.spawn().unwrap())
});

/// `None` if it holds a number that is too large for a float.
fn as_python_prints(text: &str) -> Option<[String; 3]> {
    let mut python = PYTHON.lock().unwrap();
    writeln!(python.stdin.as_mut().unwrap(), "{}", Value::from(text)).unwrap();
    let mut answers = BufReader::new(python.stdout.as_mut().unwrap()).lines();
    let reply = answers.next().transpose().unwrap().unwrap_or_default();
    serde_json::from_str(&reply).unwrap_or_else(|_| panic!("Python cannot read {text:?}"))
}

pub fn check(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let mut values = draw.up_to(16, |draw| draw.json(2));
    values.retain(|value| Json::parse(value.as_bytes()).is_ok());
    let text = format!("[{}]", values.join(","));
    let ours = STYLES.map(|style| Json::parse(text.as_bytes()).unwrap().to_json(style));
    for printed in &ours {
        let again = Json::parse(printed.as_bytes()).unwrap();
        assert_eq!(again.to_json(Style::CANONICAL), ours[0], "{text}");
    }
    let mut without_a_tree = String::new();
    push_canonical(&mut without_a_tree, &text);
    assert_eq!(without_a_tree, ours[0], "{text}");
    let Some(pythons) = as_python_prints(&text) else {
        return "beyond floats";
    };
    assert_eq!(ours, pythons, "{text}");
    "same"
}
