use super::*;

crate::choice! {
    enum Jitter { None = "none", Full = "full" }
}

crate::section! {
    /// A section to test with.
    struct Sample {
        /// Its name.
        name: NonBlank,
        batch_size: Int<1, 10_000> = 100,
        wait_seconds: Option<PositiveFloat<60>> = NULL,
        enabled: bool = false,
        jitter: Jitter = "full",
        password: Option<Secret> = NULL,
        r#type: Maybe<Option<String>>,
        sizes: Vec<Int<0, 9>> = EMPTY_LIST,
    }
    check = |sample: &mut Sample, reader: &mut Reader| {
        let complete = !sample.enabled || sample.password.is_some();
        reader.require(complete, "password", "is required when enabled");
    }
}

fn faults(text: impl AsRef<[u8]>) -> Vec<String> {
    let read = Document::parse("c.json", text.as_ref()).and_then(|file| file.read::<Sample>());
    read.unwrap_err().0
}

#[test]
fn every_fault_is_listed_with_its_place_and_what_is_allowed() {
    let text = "{\r\n  \"batch_sise\": 5,\r\n  \"jitter\": \"Full\",\r\n  \"sizes\": [1, 10]\r\n}";
    assert_eq!(
        faults(text),
        [
            "c.json:1:1: name: is required",
            "c.json:2:3: batch_sise: unknown key; did you mean `batch_size`?",
            r#"c.json:3:3: jitter: must be one of "none", "full"; did you mean "full"?"#,
            "c.json:4:16: sizes[1]: must be a whole number from 0 to 9",
        ]
    );
}

#[test]
fn rules_between_fields_run_once_the_fields_are_valid() {
    assert_eq!(
        faults(r#"{"name": "a", "enabled": true}"#),
        ["c.json:1:1: password: is required when enabled"]
    );
}

#[test]
fn no_fault_shows_a_value() {
    for text in [
        r#"{"name": "a", "pasword": "hunter2"}"#,
        r#"{"name": "a", "jitter": "hunter2", "batch_size": "hunter2", "sizes": "hunter2"}"#,
        r#"{"name": "a", "password": hunter2}"#,
        r#"{"name": "a", "password": "hunter2", "password": "hunter2"}"#,
    ] {
        assert!(!faults(text).concat().contains("hunter2"), "{text}");
    }
    let sample = Sample::from_json(r#"{"name": "a", "password": "hunter2"}"#).unwrap();
    assert!(!format!("{sample:?} {}", sample.effective()).contains("hunter2"));
}

#[test]
fn values_are_coerced_as_nats_sinks_coerces_them() {
    for text in ["25", "25.0", r#"" 25 ""#, r#""+2_5""#, r#""25.00""#] {
        assert_eq!(Int::<1, 99>::from_json(text).unwrap().get(), 25, "{text}");
    }
    for text in [
        "2.5", "100", r#""25.""#, r#""1e1""#, r#""_25""#, "null", "1e999",
    ] {
        assert!(Int::<1, 99>::from_json(text).is_err(), "{text}");
    }
    for (text, value) in [
        (r#""Off""#, false),
        (r#""y""#, true),
        ("1.0", true),
        ("0", false),
    ] {
        assert_eq!(bool::from_json(text), Ok(value), "{text}");
    }
    for text in ["2", r#"" true""#, r#""1.0""#] {
        assert!(bool::from_json(text).is_err(), "{text}");
    }
    assert_eq!(
        PositiveFloat::<9>::from_json(r#""1.5""#).unwrap().get(),
        1.5
    );
    assert!(PositiveFloat::<9>::from_json("0").is_err());
    assert!(PositiveFloat::<UNBOUNDED>::from_json(r#""inf""#).is_err());
    assert!(String::from_json("7").is_err());
}

#[test]
fn a_byte_order_mark_is_skipped_and_defaults_are_filled_in() {
    let sample = Sample::from_json("\u{feff}{\"name\": \" a \", \"type\": null}").unwrap();
    assert_eq!(sample.r#type, Maybe(Some(None)));
    assert_eq!(
        sample.effective().to_string(),
        r#"{"name":"a","batch_size":100,"wait_seconds":null,"enabled":false,"jitter":"full","password":null,"type":null,"sizes":[]}"#
    );
}

#[test]
fn common_slips_in_the_syntax_are_named() {
    let cases: [(&[u8], &str); 8] = [
        (b"", "1:1: the file is empty"),
        (b"{\"a\": 1,\n}", "2:1: remove the comma"),
        (b"{\n// why\n}", "2:1: JSON has no comments"),
        (b"{'a': 1}", "1:2: use straight double quotes"),
        (b"{\"a\": 1, \"a\": 2}", "1:10: the key \"a\" appears twice"),
        (
            b"{\"a\": \"C:\\data\"}",
            "1:11: a backslash in text must be doubled",
        ),
        (b"{\"a\": \"caf\xe9\"}", "1:11: this is not UTF-8"),
        (b"\xff\xfe{\0}\0", "1:1: the file is UTF-16"),
    ];
    for (text, expected) in cases {
        let found = faults(text).concat();
        assert!(found.starts_with(&format!("c.json:{expected}")), "{found}");
    }
    assert!(faults(vec![b' '; MAX_CONFIG_BYTES + 1])[0].contains("1 MiB"));
}

#[test]
fn a_fault_in_an_override_names_its_source() {
    let mut document = Document::parse("c.json", br#"{"name": "a"}"#).unwrap();
    document.set("enabled", "perhaps".into(), "SAMPLE_ENABLED");
    let errors = document.read::<Sample>().unwrap_err();
    assert_eq!(errors.0, ["SAMPLE_ENABLED: enabled: must be true or false"]);
}

#[test]
fn the_schema_comes_from_the_declaration() {
    let schema = Sample::schema();
    assert_eq!(schema.get("required"), Some(&Json::array(["name"])));
    let field = |name| schema.at(&["properties", name]).unwrap().to_string();
    assert_eq!(
        field("name"),
        r#"{"type":"string","description":"Its name."}"#
    );
    assert_eq!(
        field("batch_size"),
        r#"{"type":"integer","minimum":1,"maximum":10000,"default":100}"#
    );
}
