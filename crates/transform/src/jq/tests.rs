//! What is ours about expressions. The end-to-end tests compare the language with jq's.

use super::*;

fn record(payload: &str) -> Record {
    let mut record = Record::sample(7, "orders.new", payload.to_owned());
    record.headers = [("Region", "eu")].into_iter().collect();
    record
}

fn map(source: &str, payload: &str) -> Result<String, Failure> {
    let mapping = Mapping::new(source).unwrap();
    mapping.apply(Input::of(&record(payload)))
}

fn holds(source: &str, payload: &str) -> Result<bool, Failure> {
    let predicate = Predicate::new(source).unwrap();
    predicate.holds(Input::of(&record(payload)))
}

#[track_caller]
fn assert_ends_at_a_limit(sources: &[&str]) {
    for source in sources {
        let result = map(source, "null");
        let is_limit = matches!(
            result,
            Err(Failure::Steps(_) | Failure::Recursion | Failure::Nesting)
        );
        assert!(is_limit, "{source}: {result:?}");
    }
}

#[test]
fn the_variables_describe_the_message() {
    assert_eq!(
        map(
            "[$subject, $headers, $sequence, ($time | fromdate | floor)]",
            ""
        )
        .unwrap(),
        r#"["orders.new",{"Region":"eu"},7,1767225600]"#
    );
}

#[test]
fn numbers_keep_their_digits_and_members_their_order() {
    let payload = r#"{"z":1.10,"debug":1,"big":123456789012345678901234567890,"e":1E3,"a":-0}"#;
    assert_eq!(
        map("del(.debug) | .sum = 9007199254740992 + 1", payload).unwrap(),
        r#"{"z":1.10,"big":123456789012345678901234567890,"e":1E3,"a":-0,"sum":9007199254740993}"#
    );
    let is_largest = ". == 18446744073709551615";
    assert_eq!(holds(is_largest, "18446744073709551615"), Ok(true));
    assert_eq!(holds(is_largest, "18446744073709551614"), Ok(false));
}

#[test]
fn a_map_gives_exactly_one_value() {
    assert_eq!(map("select(.a)", "{}"), Err(Failure::NoValue));
    assert_eq!(map(".[]", "[1,2]"), Err(Failure::SeveralValues));
    assert_eq!(map("repeat(1)", "0"), Err(Failure::SeveralValues));
    assert!(matches!(
        map(r#""x" * 1e5"#, "0"),
        Err(Failure::TooLarge(_))
    ));
}

#[test]
fn a_filter_holds_if_any_output_is_true() {
    for (source, payload, expected) in [
        (".a", r#"{"a":0}"#, true),
        (".a", "{}", false),
        ("select(.a == 1)", r#"{"a":1}"#, true),
        ("select(.a == 1)", r#"{"a":2}"#, false),
        ("select($sequence == 7)", "null", true),
        (".[] > 1", "[1,2]", true),
        (".[] > 1", "[]", false),
    ] {
        assert_eq!(holds(source, payload), Ok(expected), "{source} {payload}");
    }
}

#[test]
fn a_body_that_is_not_json_fails_only_an_expression_that_looks_at_it() {
    for body in ["", "text", r#"{"a":1,"a":2}"#, r#"{"a":1} x"#] {
        assert_eq!(holds(r#"$subject | startswith("orders.")"#, body), Ok(true));
        assert_eq!(holds(r#"select($headers.Region == "us")"#, body), Ok(false));
        assert_eq!(holds("$sequence == 7 or .a", body), Ok(true));
        for source in [".a", ".a?", "try .a catch true", ". == 1", "type"] {
            assert_eq!(holds(source, body), Err(Failure::NotJson), "{source}");
        }
        assert_eq!(map("{body: .}", body), Err(Failure::NotJson));
    }
}

#[test]
fn a_filter_builds_only_the_members_that_it_names_and_says_the_same() {
    let payload = r#"{"a":{"b":[1,2]},"c":"a","d":null}"#;
    for (source, members) in [
        (r#".c != "x" and .a.b[0] == 1"#, Some("c a")),
        (r#"select(.c) | select(has("d"))"#, Some("c d")),
        (r#".a | has("b") and length == 1"#, Some("a")),
        (r#"(.d // .).c == "a""#, Some("d c")),
        (r#"if .d then false else "\(.c)" == "a" end"#, Some("c d")),
        ("$sequence > 1", Some("")),
        (".[.c].b", None),
        ("length == 3", None),
        (r#". as $all | $all.c == "a""#, None),
        (r#"[.][0].c == "a""#, None),
        (r#".[] == "a""#, None),
    ] {
        let predicate = Predicate::new(source).unwrap();
        let found = predicate.0.members.as_ref().map(|names| names.join(" "));
        assert_eq!(found.as_deref(), members, "{source}");
        assert_eq!(holds(source, payload), Ok(true), "{source}");
    }
    let deep = format!(r#"{{"x":{}{},"c":1}}"#, "[".repeat(999), "]".repeat(999));
    assert_eq!(holds(".c == 1", &deep), Ok(true));
}

#[test]
fn a_failure_quotes_nothing_of_the_payload() {
    let payload = r#"{"hush":"hush","n":4821}"#;
    for source in [
        ".hush + .n",
        ".hush | tonumber",
        ".hush | fromjson",
        ".hush | fromdate",
        ".n | implode",
        "[.n * 1000] | implode",
        ".n[.hush]",
        "{(.n): 1}",
        "error",
        "error(.hush)",
        r#"error("cannot \(.hush)")"#,
        r#".hush | test(. + "(")"#,
        r#".hush | strptime("%Y")"#,
        "path(.hush | length)",
    ] {
        let said = map(source, payload).unwrap_err().to_string();
        assert!(!said.contains("hush") && !said.contains("4821"), "{said}");
    }
    let said = |source| map(source, payload).unwrap_err().to_string();
    assert_eq!(said(".hush + .n"), "cannot calculate a string + a number");
    assert_eq!(said(r#"error("no id")"#), r#"it raised the error "no id""#);
}

#[test]
fn a_fault_in_an_expression_names_its_place() {
    for (source, expected) in [
        (".a | | .b", "character 6: expected term"),
        (".a +", "character 5: expected term"),
        ("(.a", "character 4: expected closing parenthesis"),
        (
            ".a\n| lenght",
            "line 2, character 3: there is no function lenght",
        ),
        (
            "$subjct",
            "character 1: $subjct is not defined; there are $subject",
        ),
        (r#"import "a" as a; 1"#, "character 8: expected nothing"),
    ] {
        let fault = Predicate::new(source).unwrap_err();
        assert!(fault.contains(expected), "{source}: {fault}");
    }
    assert!(Mapping::new(&"1+".repeat(5000)).is_err());
    let nested = format!("{}1{}", "(".repeat(2000), ")".repeat(2000));
    assert_eq!(map(&nested, "0").unwrap(), "1");
}

#[test]
fn nothing_but_the_message_can_be_read_and_nothing_written() {
    let impure = "env $ENV now input inputs debug debug(1) stderr halt halt_error localtime \
                  strflocaltime(1) input_filename";
    for source in impure.split_whitespace() {
        let fault = Mapping::new(source).unwrap_err();
        assert!(fault.contains("nothing but its message"), "{fault}");
    }
}

#[test]
fn an_endless_loop_ends_and_try_cannot_go_on_with_it() {
    assert_ends_at_a_limit(&[
        "def f: f; try f catch 1",
        "last(range(infinite))?",
        "[limit(1e9; repeat(1))]",
    ]);
}

#[test]
fn a_step_costs_more_deep_in_a_recursion() {
    // The text takes all but 60,000 of the steps.
    let at_depth = |depth: usize| {
        let nested = "def f($n): if $n == 0 then range(5000) else f($n - 1)? end";
        let source = format!(r#"{nested}; ("x" * 15e6 | empty), last(f({depth}))"#);
        map(&source, "null")
    };
    assert_eq!(at_depth(1).unwrap(), "4999");
    assert!(matches!(at_depth(400), Err(Failure::Steps(_))));
}

#[test]
fn a_value_cannot_outgrow_its_steps() {
    assert_ends_at_a_limit(&[
        r#"try ("x" * 1e18) catch 1"#,
        ".[1e15] = 1",
        r#"reduce range(99) as $n ("x"; . + .)"#,
        "reduce range(99) as $n ([1]; . + .)",
        r#"reduce range(99) as $n ("x"; tojson)"#,
        r#""a" * 4e6 | test("(a|b){50}c")"#,
    ]);
    assert_eq!(
        map("reduce range(99) as $n (3; . * .) | isinfinite", "0").unwrap(),
        "true"
    );
}

#[test]
fn a_value_that_holds_another_many_times_is_charged_for_each() {
    let shared = "reduce range(30) as $n (1; [., .])";
    let sources = ["", "| . == .", "| last(..)"].map(|then| format!("{shared} {then}"));
    assert_ends_at_a_limit(&sources.each_ref().map(String::as_str));
}

#[test]
fn nothing_overflows_the_stack_even_when_it_is_dropped() {
    assert_ends_at_a_limit(&[
        "def f: 1 + f; f",
        "def f: f, 1; f",
        "def f(g): f(g); f(.)",
        "reduce range(1e5) as $n (1; [.])",
        "setpath([range(1e5) | 0]; 1)",
        "path(def f: .a | f; f)",
        "path(reduce range(1e5) as $n (.; .a))",
    ]);
}

#[test]
fn deep_payloads_and_long_lists_are_within_the_limits() {
    let deep = format!("{}{}", "[".repeat(1000), "]".repeat(1000));
    assert_eq!(map(".", &deep).unwrap(), deep);
    let depth = "def depth: if . == 0 then 0 else 1 + (. - 1 | depth) end; depth";
    assert_eq!(map(depth, "100").unwrap(), "100");
    let by_key = r#"reduce range(5000) as $n ({}; .["k\($n)"] = $n | .all += [$n]) | length"#;
    assert_eq!(map(by_key, "0").unwrap(), "5001");
}
