//! Compares our expressions with jq: with the examples of its manual, and with the program itself.

use std::fs;
use std::process::Command;

use nats_sink_model::record::Record;
use nats_sink_transform::jq::{Input, Mapping};
use serde_json::Value;

use crate::support::obtain_or_skip;

/// What marks an example that cannot give jq's result. docs/transforms.md lists each.
const DIFFERENCES: [&str; 5] = ["$ENV", "env.", "$__loc__", "?//", "[1.00,true]"];

const ORDER: &str = r#"{"id": 7, "name": "Zoë \"Z\"\tB", "tags": ["a", null, 2], "at": 1767225600,
    "user": {"email": "z@example.org"}, "items": [{"sku": "x", "qty": 2}, {"sku": "y", "qty": 3}]}"#;

/// Mostly what jaq on its own would do in another way.
const EXPRESSIONS: &str = r#"
.new.deep[2] = 1
(.missing[]? | .price) |= 1
(.items[] | select(.qty > 2)) |= empty
first(.items[]).qty += 1
.nothing //= 5 | .id *= 2
.tags[1:] = ["z"]
del(.id, .no.such, .tags[0, -1]) | keys_unsorted, .tags
del(.. | nulls) | .tags
del(.tags[:2]) | .tags
walk(if type == "number" then . + 1 end)
(.id / 7, .id / 2, .id % 4, -7.9 % 2, 0.1 + 0.2, 1e3 * 1) | tostring
try (.id / 0) catch "refused"
try {(.id): 1} catch "refused"
.tags[1.7], .tags[-9], .name[1:3], .nothing[1:]
.name | length, utf8bytelength, indices("Z"), ascii_downcase, (. * 2)
[.name, .id, null] | @csv, @tsv, @json, join("-")
.name | @uri, @base64, (@base64 | rtrimstr("=") | @base64d)
.user.email | capture("(?<who>.+)@(?<port>:)?"), test("EXAMPLE"; "i"), [match("((e)x)").captures[].offset]
.name | gsub("\\s"; "_"), [scan("Z.")], (match("B").offset)
.at | todate, strftime("%F"), (gmtime | mktime)
.items | INDEX(.sku), (map(.qty) | add), any(.sku | IN("y", "z")), group_by(.qty > 2)
[{name: "a", value: false}] | from_entries
.user * {email: {a: 1}} * {email: {b: 2}}
[.nothing | reverse, has("a"), length], ([] | flatten(1))
[tostream] | length
"#;

/// Every output, as one array.
fn ours(expression: &str, input: &str) -> Result<Value, String> {
    let mapping = Mapping::new(&format!("[{expression}]"))?;
    let record = Record::sample(1, "a", input.to_owned());
    let json = mapping.apply(Input::of(&record));
    Ok(parse(&json.map_err(|failure| failure.to_string())?))
}

/// jq respells numbers, so they compare as floats.
fn parse(json: &str) -> Value {
    fn as_floats(value: &mut Value) {
        match value {
            Value::Number(number) => *value = number.as_f64().into(),
            Value::Array(items) => items.iter_mut().for_each(as_floats),
            Value::Object(members) => members.values_mut().for_each(as_floats),
            _ => {}
        }
    }
    let mut value = serde_json::from_str(json).expect(json);
    as_floats(&mut value);
    value
}

fn without_roff_escapes(line: &str) -> String {
    let (mut text, mut characters) = (String::new(), line.chars());
    while let Some(character) = characters.next() {
        text.extend(match character {
            '\\' => characters
                .next()
                .map(|it| if it == 'e' { '\\' } else { it }),
            plain => Some(plain),
        });
    }
    text
}

#[test]
fn the_examples_of_jqs_manual_give_its_results() {
    let Some(jq) = obtain_or_skip(&["jq"]) else {
        return;
    };
    let manual = fs::read_to_string(jq.parent().unwrap().join("../share/man/man1/jq.1")).unwrap();
    let lines: Vec<_> = manual.lines().map(without_roff_escapes).collect();
    let (mut agreed, mut wrong) = (0, Vec::new());
    for example in lines.windows(3) {
        let expression = example[0]
            .strip_prefix("jq '")
            .and_then(|it| it.strip_suffix('\''));
        let (Some(expression), Some(outputs)) = (expression, example[2].strip_prefix("=>")) else {
            continue;
        };
        let result = ours(expression, &example[1]);
        let agrees = result == Ok(parse(&format!("[{outputs}]")));
        agreed += usize::from(agrees);
        if agrees == DIFFERENCES.iter().any(|mark| expression.contains(mark)) {
            wrong.push(format!("{expression} gives {result:?}, and jq{outputs}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(agreed > 230, "only {agreed} examples were found");
}

#[test]
fn everyday_expressions_give_what_jq_gives() {
    let Some(jq) = obtain_or_skip(&["jq"]) else {
        return;
    };
    let mut wrong = Vec::new();
    for expression in EXPRESSIONS.trim().lines() {
        let program = format!("{ORDER} | [{expression}]");
        let output = Command::new(&jq).args(["-n", &program]).output().unwrap();
        let theirs = parse(&String::from_utf8(output.stdout).unwrap());
        let result = ours(expression, ORDER);
        if result.as_ref() != Ok(&theirs) {
            wrong.push(format!("{expression} gives {result:?}, and jq {theirs}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
