use nats_sink_model::config::Setting;

use super::*;

/// Twenty bytes of 0x0b, as in the first case of RFC 4231, which signs "Hi There".
const KEY: &str = "CwsLCwsLCwsLCwsLCwsLCwsLCws=";
const HI_THERE: &str = "b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7";

fn rule(path: &str, with: &str) -> MaskRule {
    let key = (with == "hash").then_some(KEY);
    let rule = serde_json::json!({"path": path, "with": with, "key_b64": key});
    MaskRule::from_json(&rule.to_string()).unwrap()
}

fn masked(rules: &[(&str, &str)], payload: &str) -> Option<String> {
    let rules: Vec<_> = rules.iter().map(|(path, with)| rule(path, with)).collect();
    let mask = Mask::new(&rules, "mask").unwrap();
    let masked = mask.apply(&payload.to_owned().into(), History::default())?;
    masked.text().map(str::to_owned)
}

#[test]
fn paths_find_their_values_and_all_other_bytes_stay() {
    for (path, payload, expected) in [
        (
            "$.a.b",
            r#"{"a": {"b": [1]}, "b": 1.10}"#,
            r#"{"a": {"b": #}, "b": 1.10}"#,
        ),
        ("$.a", r#"{"\u0061":1}"#, r#"{"\u0061":#}"#),
        (
            "$.a[*].n",
            r#"{"a":[{"n":1},2,{"n":null}]}"#,
            r#"{"a":[{"n":#},2,{"n":#}]}"#,
        ),
        ("$.a.n", r#"[{"a":[[{"n":1}]]}]"#, r#"[{"a":[[{"n":#}]]}]"#),
        (
            "$.a.*",
            r#"{"a":{"x":1,"y":{}},"b":1}"#,
            r#"{"a":{"x":#,"y":#},"b":1}"#,
        ),
        (
            "$..n",
            r#"{"n":{"n":1},"a":[{"b":{"n":2}}]}"#,
            r#"{"n":#,"a":[{"b":{"n":#}}]}"#,
        ),
        (
            "$..a.b",
            r#"{"a":{"a":{"b":1}},"b":2}"#,
            r#"{"a":{"a":{"b":#}},"b":2}"#,
        ),
        ("$['a.]'][1]", r#"{"a.]":[1,2]}"#, r#"{"a.]":[1,#]}"#),
        ("$.a", " 7 ", " 7 "),
    ] {
        let expected = expected.replace('#', r#""***""#);
        assert_eq!(
            masked(&[(path, "redact")], payload),
            Some(expected),
            "{path}"
        );
    }
}

#[test]
fn a_key_is_found_in_each_spelling_that_would_fill_its_column() {
    let is_found = |path: &str, key: &str| {
        masked(&[(path, "remove")], &format!(r#"{{"{key}":1}}"#)).unwrap() == "{}"
    };
    for path in ["$.user_ip", "$..userIp"] {
        for key in [
            "user_ip", "USER_IP", "userIP", "UserIp", "User-IP", "user ip",
        ] {
            assert!(is_found(path, key), "{path} {key}");
        }
        for key in ["_user_ip", "user_ips", "user"] {
            assert!(!is_found(path, key), "{path} {key}");
        }
    }
    assert!(is_found("$.ip_address", "IPAddress") && is_found("$.état", "ÉTAT"));
}

#[test]
fn debeziums_placeholder_stays_unless_it_is_removed() {
    let text = r#""__debezium_unavailable_value""#;
    let numbers = format!("{:?}", b"__debezium_unavailable_value");
    for (path, with, value) in [
        ("$.v", "hash", text.to_owned()),
        ("$.v", "redact", text.to_owned()),
        ("$.v[*]", "hash", numbers),
        ("$.v.*", "remove", format!("{{{text}:{text}}}")),
    ] {
        let payload = format!(r#"{{"a":1,"v":{value},"z":2}}"#);
        assert_eq!(masked(&[(path, with)], &payload).unwrap(), payload);
        let rules = [("$.a", "remove"), (path, with), ("$.z", "redact")];
        let expected = format!(r#"{{"v":{value},"z":"***"}}"#);
        assert_eq!(masked(&rules, &payload).unwrap(), expected);
        let removed = masked(&[("$.v", "remove")], &payload).unwrap();
        assert_eq!(removed, r#"{"a":1,"z":2}"#);
    }
}

#[test]
fn a_removal_leaves_the_right_commas() {
    let payload = r#"{ "a":1 , "b":[1, 2, 3], "c,":3 }"#;
    for (paths, expected) in [
        (&["$.a"][..], r#"{ "b":[1, 2, 3], "c,":3 }"#),
        (&["$.b"], r#"{ "a":1, "c,":3 }"#),
        (&["$.a", "$.b"], r#"{ "c,":3 }"#),
        (&["$.*"], "{ }"),
        (&["$.a", "$.b[0]", "$.b[2]"], r#"{ "b":[ 2], "c,":3 }"#),
    ] {
        let rules: Vec<_> = paths.iter().map(|path| (*path, "remove")).collect();
        assert_eq!(masked(&rules, payload).unwrap(), expected);
    }
}

#[test]
fn a_hash_is_the_hmac_of_the_characters_however_they_are_spelt() {
    let hashed = |value: &str| masked(&[("$[0]", "hash")], &format!("[{value}]")).unwrap();
    assert_eq!(hashed(r#""Hi There""#), format!(r#"["{HI_THERE}"]"#));
    assert_eq!(hashed(r#""Hi\u0020There""#), hashed(r#""Hi There""#));
    assert_eq!(hashed("42"), hashed(r#""42""#));
    assert_eq!(hashed(r#"{"b": 1, "a": 2}"#), hashed(r#"{"a":2,"b":1}"#));
    assert_eq!(hashed("null"), "[null]");
}

#[test]
fn the_method_that_leaves_least_wins() {
    let rules = [("$.*", "hash"), ("$.a", "redact"), ("$..b", "remove")];
    assert_eq!(
        masked(&rules, r#"{"a":1,"b":2}"#).unwrap(),
        r#"{"a":"***"}"#
    );
}

#[test]
fn a_payload_that_cannot_be_read_is_never_passed_on() {
    let too_deep = format!("{}{}", "[".repeat(1001), "]".repeat(1001));
    for payload in [
        "a=hush",
        r#"{"a":"hush""#,
        r#"{"b":1} {"a":"hush"}"#,
        "\u{feff}{\"a\":\"hush\"}",
        r#"{"a":1,"\u0061":"hush"}"#,
        &too_deep,
    ] {
        assert_eq!(masked(&[("$.a", "redact")], payload), None, "{payload}");
    }
    let repeated = masked(&[("$.a", "remove")], r#"{"a":1,"\u0061":"hush"}"#);
    assert_eq!(repeated.unwrap(), "{}");
}

#[test]
fn what_would_match_nothing_or_protect_nothing_is_refused() {
    for path in [
        "",
        "$",
        "a",
        "$a",
        "$.",
        "$..",
        "$.a*",
        "$[-1]",
        "$[0:2]",
        "$['a','b']",
        "$[?(@.a)]",
    ] {
        assert!(MaskPath::new(path).is_err(), "{path}");
    }
    for (rest, field) in [
        (r#""with": "hash""#, "key_b64_env"),
        (r#""with": "hash", "key_b64": "c2hvcnQ=""#, "key_b64"),
        (r#""with": "redact", "key_b64_env": "KEY""#, "with"),
    ] {
        let faults = MaskRule::from_json(&format!(r#"{{"path": "$.a", {rest}}}"#)).unwrap_err();
        assert!(faults.0[0].contains(&format!("{field}: ")), "{faults:?}");
    }
}

#[test]
fn only_a_hash_of_the_value_itself_keeps_it_fit_for_a_key() {
    let key = [Child::Key("user"), Child::Key("id")];
    for (path, with, erases) in [
        ("$.user.id", "hash", false),
        ("$.user.name", "remove", false),
        ("$.user", "hash", true),
        ("$..id", "redact", true),
        ("$.*", "remove", true),
    ] {
        assert_eq!(rule(path, with).erases(&key), erases, "{path} {with}");
    }
}
