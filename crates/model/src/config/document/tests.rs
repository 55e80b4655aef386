use std::io;

use super::*;
use crate::config::{EMPTY_LIST, EnvName, Int, Map, NULL, Secret, empty_object};

crate::section! {
    struct Inner {
        size: Int<0, 9999> = 1,
        on: bool = false,
    }
}

crate::section! {
    struct Sample {
        name: String,
        note: Option<String> = NULL,
        inner: Inner = empty_object(),
        others: Map<Inner> = empty_object(),
        words: Vec<String> = EMPTY_LIST,
        any: Option<Json> = NULL,
        token_env: Option<EnvName> = NULL,
    }
}

struct Given;

impl Outside for Given {
    fn variable(&mut self, name: &str) -> io::Result<Option<Secret>> {
        let value = match name {
            "A" => "a",
            "SIZE" => "42",
            "EMPTY" => "",
            "TRICK" => "${A}\", \"note\": x\nnote: y",
            "MY_TOKEN" => "hunter2",
            _ => return Ok(None),
        };
        Ok(Some(Secret::new(value.into())))
    }

    fn file(&mut self, path: &str) -> io::Result<Secret> {
        match path {
            "a/secret" => Ok(Secret::new("hunter2\r\n".into())),
            "lines" => Ok(Secret::new("${A}\n\n".into())),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }
}

fn filled(name: &str, text: &str, unset: Unset) -> Result<Document, ConfigErrors> {
    let mut document = Document::parse(name, text.as_bytes())?;
    document.fill(&mut Given, unset)?;
    Ok(document)
}

fn yaml(text: &str) -> Sample {
    let read = filled("c.YML", text, Unset::Refuse).and_then(|document| document.read());
    read.unwrap_or_else(|errors| panic!("{text:?}: {errors}")).0
}

fn refusal(text: &str) -> String {
    let read = filled("c.yaml", text, Unset::Refuse).and_then(|it| it.read::<Sample>());
    read.expect_err(text).to_string()
}

#[test]
fn a_scalar_without_quotes_is_what_its_setting_expects() {
    for text in [
        "no",
        "1.10",
        "007",
        "1e3",
        "0x10",
        "2026-01-01",
        "~",
        "true",
        "a#b",
        "a.>",
    ] {
        assert_eq!(yaml(&format!("name: {text}")).name, text);
    }
    let sample = yaml("name: a\nnote: ~\ninner: {size: 1e3, on: yes}\nothers:\n  b: {size: 007}");
    assert_eq!((sample.note, sample.inner.size.get()), (None, 1000));
    assert!(sample.inner.on);
    assert_eq!(sample.others["b"].size.get(), 7);
}

#[test]
fn json_of_any_shape_gets_a_type_only_where_that_is_certain() {
    let any = yaml("name: a\nany: [1, 1.5, True, null, '007', 2026-01-01, 1.2.3, '${SIZE}']").any;
    let expected = r#"[1,1.5,true,null,"007","2026-01-01","1.2.3","42"]"#;
    assert_eq!(any.unwrap().to_string(), expected);
    for text in ["no", "1.10", "007", "1e3", "0x10", "1_000", ".5"] {
        let found = refusal(&format!("name: a\nany:\n  v: {text}"));
        assert!(
            found.starts_with("c.yaml:3:3: any.v: could be text"),
            "{found}"
        );
    }
}

#[test]
fn the_ways_of_saving_and_spelling_yaml_give_the_same_settings() {
    let clean = yaml("name: a\nwords: [b, c]\n");
    for text in [
        "\u{feff}name: a\r\nwords:\r\n- b\r\n- c\r\n",
        "---\nname: a # why\nwords: ['b', \"c\"]\n---\n",
        "name: |\n  a\nwords:\n  - >\n    b\n  - !!str c\n",
        "name: a\ninner:\nothers:\n  # none\nwords: [b, c]",
        r#"{"name": "a", "words": ["b", "c"]}"#,
    ] {
        assert_eq!(yaml(text), clean, "{text:?}");
    }
    assert_eq!(yaml("name: |\n  a\n  b\n").name, "a\nb\n");
}

#[test]
fn an_alias_copies_and_an_objects_own_keys_win_a_merge() {
    let sample = yaml(
        "name: &n a\nnote: *n\ninner: &i {size: 5, on: true}\nothers:\n  b:\n    size: 6\n    <<: *i",
    );
    assert_eq!(sample.note.as_deref(), Some("a"));
    assert_eq!(
        (sample.others["b"].size.get(), sample.others["b"].on),
        (6, true)
    );
}

#[test]
fn common_slips_in_yaml_are_named() {
    for (text, words) in [
        ("# nothing\n", "1:1: the file is empty"),
        ("name: a\nname: b", "2:1: the key \"name\" appears twice"),
        ("name: a\n---\nname: b", "a second document"),
        (
            "name: a\ninner:\n  on: true\n\tsize: 1",
            "4:1: indent with spaces",
        ),
        ("name: *.new", "put a subject in quotes"),
        ("name: >\nnote: b", "as in \">\""),
        ("name: a\nwords: [${A}]", "in quotes"),
        ("name: {{ a }}", "a key must be text"),
        ("name: !hunter2", "`!` begins a tag"),
        ("name: &hunter2", "`&` begins an anchor"),
        ("name: “a”", "straight quotes"),
        ("name: a\u{a0}", "special space"),
        ("name: a,\nnote: b", "no comma"),
        ("name: a\nwords:\n  - b\n    - c", "indent the items"),
        ("name: \"C:\\data\"", "backslash"),
        ("name: #hunter2", "begins a comment"),
        ("name:\n", "1:1: name: has no value"),
        ("name: a\ninner:\n  sise: 1", "3:3: inner.sise: unknown key"),
        ("name: a\nany: &a [*a]", "inside the value that it names"),
    ] {
        let found = refusal(text);
        assert!(
            found.contains(words) && !found.contains("hunter2"),
            "{text:?}: {found}"
        );
    }
}

#[test]
fn aliases_and_nesting_are_bounded() {
    let mut text = "a0: &a0 [x, x]\n".to_owned();
    for level in 1..40 {
        text += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    assert!(refusal(&text).contains("limit of 16 MiB"));
    assert!(refusal(&format!("{}{}", "[".repeat(99), "]".repeat(99))).contains("64 levels"));
}

#[test]
fn a_reference_is_replaced_once_and_adds_no_setting() {
    for (written, expected) in [
        ("${A}/out", "a/out"),
        ("${NONE:-x}${EMPTY:-y}${A:-z}${NONE:-}", "xya"),
        ("${NONE:-${A}}", "a"),
        ("$${A} $A $$ }", "${A} $A $$ }"),
        ("${file:${A}/secret}", "hunter2"),
        ("${file:lines}", "${A}\n"),
        ("${TRICK}", "${A}\", \"note\": x\nnote: y"),
    ] {
        let sample = yaml(&format!("name: {written}"));
        assert_eq!((sample.name.as_str(), sample.note), (expected, None));
    }
    let text = r#"{"name": "a", "inner": {"size": "${SIZE}", "on": "${NONE:-true}"}}"#;
    let (sample, _) = filled("c.json", text, Unset::Refuse)
        .unwrap()
        .read::<Sample>()
        .unwrap();
    assert_eq!((sample.inner.size.get(), sample.inner.on), (42, true));
}

#[test]
fn a_reference_that_leads_nowhere_is_named_with_its_place() {
    for (written, words) in [
        ("${NONE}", "the environment variable NONE is not set"),
        ("${EMPTY}/out", "the environment variable EMPTY is empty"),
        ("${file:none}", "the file none does not exist"),
        ("${A", "has a `${` that begins none"),
        ("${A:x}", "has a `${` that begins none"),
        ("${}", "has a `${` that begins none"),
    ] {
        let found = refusal(&format!("name: a\nnote: {written}"));
        assert!(
            found.starts_with(&format!("c.yaml:2:1: note: {words}")),
            "{found}"
        );
    }
}

#[test]
fn with_warnings_for_unset_names_the_other_settings_are_still_checked() {
    let read = |text: &str| {
        filled("c.yaml", text, Unset::Warn)
            .unwrap()
            .read::<Sample>()
    };
    let (_, warnings) = read("name: ${X}\ninner:\n  size: ${Y}").unwrap();
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    let errors = read("name: ${X}\ninner: {size: -1}").unwrap_err();
    assert!(errors.0[0].contains("inner.size: must be"), "{errors}");
}

#[test]
fn a_file_gives_the_secret_of_a_setting_that_names_a_variable() {
    let name = yaml("name: a\ntoken_env: Bearer ${file:a/secret}")
        .token_env
        .unwrap();
    assert_eq!(name.secret("token_env").unwrap().expose(), "Bearer hunter2");
    let slip = yaml("name: a\ntoken_env: ${MY_TOKEN}").token_env.unwrap();
    let error = slip.secret("token_env").unwrap_err();
    assert!(error.contains("write only NAME"), "{error}");
    assert!(!format!("{name:?} {slip:?} {error}").contains("hunter2"));
}

#[test]
fn only_a_name_or_a_number_from_outside_is_shown() {
    let shown = |text: &str| {
        let document = filled("c.yaml", text, Unset::Refuse).unwrap();
        let mut shown = document.read::<Sample>().unwrap().0.effective();
        document.hide_outside_values(&mut shown);
        shown.to_string()
    };
    let found = shown("name: ${A}\nnote: ${A}\ninner:\n  size: ${SIZE}\nwords: [b, '${A}']");
    let start = r#"{"name":"a","note":"********","inner":{"size":42,"#;
    assert!(
        found.starts_with(start) && found.contains(r#"["********","********"]"#),
        "{found}"
    );
    for secret in ["${MY_TOKEN}", "${file:a/secret}"] {
        assert!(shown(&format!("name: {secret}")).starts_with(r#"{"name":"********""#));
    }
}

#[test]
fn an_assignment_reaches_items_and_is_read_by_its_setting() {
    let mut document = Document::parse("c.yaml", b"name: a\nwords: [b]").unwrap();
    let before = document.fingerprint();
    for assignment in [
        "name=true",
        "words[0]=1.10",
        "words[1]=c=d",
        "inner.size=7",
        "note=null",
    ] {
        document.assign(assignment, "--set").unwrap();
    }
    let expected = yaml("name: 'true'\nwords: ['1.10', c=d]\ninner: {size: 7}");
    assert_eq!(document.read::<Sample>().unwrap().0, expected);
    assert_ne!(document.fingerprint(), before);
    for (assignment, words) in [
        ("name", "must be PATH=VALUE"),
        ("words[5]=x", "has 2 item(s)"),
        ("words.0=x", "as in [0]"),
        ("words=[a]", "must be JSON"),
    ] {
        let error = document
            .assign(assignment, "--set")
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("--set: ") && error.contains(words),
            "{error}"
        );
    }
}
