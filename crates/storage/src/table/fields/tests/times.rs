use super::{read_with, refused_setting};

const PARIS: &str = r#", "zone": "Europe/Paris""#;

fn time(settings: &str, text: &str) -> Result<Option<String>, String> {
    read_with("timestamp", settings, &format!("\"{text}\""), false)
}

fn unit(name: &str) -> String {
    format!(r#", "unit": "{name}""#)
}

fn format(directives: &str) -> String {
    format!(r#", "format": "{directives}""#)
}

#[test]
fn each_producers_spelling_gives_the_same_instant() {
    for text in [
        "2026-02-03T04:05:06Z",
        "2026-02-03t04:05:06z",
        "2026-02-03T04:05:06",
        "2026-02-03T04:05:06.000Z",
        "2026-02-03T04:05:06.000000000000Z",
        "2026-02-03T05:05:06.0000000+01:00",
        "2026-02-03 05:05:06+01",
        "2026-02-03 05:05:06 +0100",
        "2026-02-03 05:05:06 +01:00",
        "2026-02-03 04:05:06 UTC",
        "2026-02-03 04:05:06 +0000 UTC",
        "2026-02-03 08:05:06 +0400 +04",
        "2026-02-02 22:05:06 -0600 CST m=+0.000012345",
        "2026-02-03 05:05:06 Europe/Paris",
        "2026-02-03T05:05:06+01:00[Europe/Paris]",
        "2026-02-03T05:05:06[Europe/Paris]",
        "2026-02-03T04:05:06Z[Europe/Paris]",
        "20260203T040506Z",
        "2026-W06-2T04:05:06",
        "2026W062 05:05:06+01:00",
    ] {
        let utc = "2026-02-03T04:05:06+00:00";
        assert_eq!(time("", text), Ok(Some(utc.into())), "{text}");
    }
}

#[test]
fn what_a_microsecond_cannot_hold_is_cut_towards_the_past_but_not_in_a_key() {
    let (seconds, nanos) = (unit("s"), unit("ns"));
    for (settings, json, clock) in [
        (
            "",
            r#""2026-02-03T04:05:06.123456789Z""#,
            "2026-02-03T04:05:06.123456",
        ),
        (
            "",
            r#""2026-02-03T04:05:06.1234560001Z""#,
            "2026-02-03T04:05:06.123456",
        ),
        (
            "",
            r#""1969-12-31T23:59:59.9999999Z""#,
            "1969-12-31T23:59:59.999999",
        ),
        (
            "",
            r#""9999-12-31T23:59:59.9999999""#,
            "9999-12-31T23:59:59.999999",
        ),
        (
            "",
            r#""2016-12-31T23:59:60Z""#,
            "2016-12-31T23:59:59.999999",
        ),
        (
            "",
            r#""2017-01-01 00:59:60.5 +0100""#,
            "2016-12-31T23:59:59.999999",
        ),
        (
            &format("%F %T"),
            r#""2016-12-31 23:59:60""#,
            "2016-12-31T23:59:59.999999",
        ),
        (&nanos, "1767225600000001999", "2026-01-01T00:00:00.000001"),
        (&nanos, "-1", "1969-12-31T23:59:59.999999"),
        (&seconds, "-1e-30", "1969-12-31T23:59:59.999999"),
    ] {
        let cut = read_with("timestamp", settings, json, false);
        assert_eq!(cut, Ok(Some(format!("{clock}+00:00"))), "{json}");
        let reason = read_with("timestamp", settings, json, true).expect_err(json);
        assert!(reason.contains("a key is never cut"), "{reason}");
    }
    let no_leap = read_with("timestamp", "", r#""1960-01-01T00:00:59.600000000Z""#, true);
    assert_eq!(no_leap, Ok(Some("1960-01-01T00:00:59.600000+00:00".into())));
}

#[test]
fn a_number_is_a_time_only_in_a_unit() {
    for (name, json) in [
        ("s", "1767225600.25"),
        ("s", "1.76722560025E9"),
        ("ms", "1767225600250"),
        ("ms", r#""1767225600250""#),
        ("us", "1767225600250000.0"),
        ("ns", "1767225600250000000"),
    ] {
        let read = read_with("timestamp", &unit(name), json, true);
        assert_eq!(read, Ok(Some("2026-01-01T00:00:00.250000+00:00".into())));
        let reason = read_with("timestamp", "", json, false).expect_err(json);
        assert!(reason.contains("\"unit\""), "{reason}");
    }
    for json in ["1767225600250", "1e300", "-1e12", "true"] {
        read_with("timestamp", &unit("s"), json, false).expect_err(json);
    }
    let as_text = time(&unit("ms"), "0001-01-01T00:00:00Z");
    assert_eq!(as_text, Ok(Some("0001-01-01T00:00:00+00:00".into())));
}

#[test]
fn a_zone_and_a_format_say_what_the_text_does_not() {
    let german = format("%d.%m.%Y %H:%M") + PARIS;
    for (settings, text, utc) in [
        (PARIS, "2026-07-01T12:00:00", "2026-07-01T10:00"),
        (PARIS, "2026-01-01", "2025-12-31T23:00"),
        (PARIS, "2026-07-01T12:00:00Z", "2026-07-01T12:00"),
        (PARIS, "2026-10-25T02:30:00+01:00", "2026-10-25T01:30"),
        (PARIS, "2026-07-01T12:00:00[Asia/Tokyo]", "2026-07-01T03:00"),
        (
            r#", "zone": "-05:30""#,
            "2026-07-01 12:00",
            "2026-07-01T17:30",
        ),
        (
            "",
            "2026-10-25T02:30+02:00[Europe/Paris]",
            "2026-10-25T00:30",
        ),
        (
            "",
            "2026-10-25T02:30+01:00[Europe/Paris]",
            "2026-10-25T01:30",
        ),
        (&german, "03.02.2026 05:05", "2026-02-03T04:05"),
        (
            &format("%m/%d/%Y %I:%M %p"),
            "2/3/2026 4:05 PM",
            "2026-02-03T16:05",
        ),
        (
            &format("%a, %d %b %Y %T GMT"),
            "Tue, 03 Feb 2026 04:05:00 GMT",
            "2026-02-03T04:05",
        ),
        (
            &format("%d/%b/%Y:%T %z"),
            "03/Feb/2026:05:05:00 +0100",
            "2026-02-03T04:05",
        ),
    ] {
        assert_eq!(
            time(settings, text),
            Ok(Some(format!("{utc}:00+00:00"))),
            "{text}"
        );
    }
}

#[test]
fn a_time_that_is_no_one_instant_is_refused_with_its_cause() {
    for (settings, text, cause) in [
        (PARIS, "2026-03-29T02:30:00", "skips"),
        (PARIS, "2026-10-25T02:30:00", "twice"),
        ("", "2026-10-25T02:30:00[Europe/Paris]", "twice"),
        (
            "",
            "2026-07-01T12:00:00+01:00[Europe/Paris]",
            "does not have",
        ),
        (
            "",
            "2026-03-29T02:30:00+01:00[Europe/Paris]",
            "does not have",
        ),
        ("", "2026-07-01T12:00:00[Europe/Secret]", "not known"),
        ("", "2026-07-01T12:00:60Z", "second 60"),
        ("", "2026-07-01 12:00:00 CST", "ISO 8601"),
        ("", "2026-07-01 12:00:00 +0100 UTC", "ISO 8601"),
        ("", "2026-07-01 04:00:00 PM", "ISO 8601"),
        ("", "0044-03-15 12:00:00 +00 BC", "ISO 8601"),
        ("", "2026-07-01T12:00:00+01:00:00.5", "ISO 8601"),
        ("", "0001-01-01T00:00:00+01:00", "outside the years"),
        (&format("%d.%m.%Y"), "03.02.26", "four digits"),
        (&format("%d.%m.%Y"), "2026-02-03", "format"),
    ] {
        let reason = time(settings, text).expect_err(text);
        assert!(
            reason.contains(cause) && !reason.contains("Secret"),
            "{reason}"
        );
    }
}

#[test]
fn a_date_is_taken_from_a_time_only_at_midnight_or_in_a_zone() {
    let millis_in_paris = unit("ms") + PARIS;
    for (settings, json) in [
        ("", r#""2026-01-01""#),
        ("", r#""20260101""#),
        ("", r#""2026-W01-4""#),
        ("", r#""2026-01-01T00:00:00""#),
        ("", r#""2026-01-01T00:00:00+09:00""#),
        (PARIS, r#""2025-12-31T23:00:00.000Z""#),
        (PARIS, r#""2026-01-01 23:59:59""#),
        (&unit("s"), "1767225600"),
        (&millis_in_paris, "1767222000000"),
        (&format("%Y%m%d"), "20260101"),
    ] {
        let date = read_with("date", settings, json, false);
        assert_eq!(date, Ok(Some("2026-01-01".into())), "{json}");
    }
    for (settings, json) in [
        ("", r#""2025-12-31T23:00:00Z""#),
        (&unit("s"), "1767222000"),
    ] {
        let reason = read_with("date", settings, json, false).expect_err(json);
        assert!(reason.contains("\"zone\""), "{reason}");
    }
}

#[test]
fn a_format_or_zone_that_would_misread_times_is_refused_in_the_config() {
    for directives in [
        "yyyy-MM-dd",
        "%d.%m.",
        "%Y-%M-%d",
        "%Y-%m-%d %H:%m",
        "%F %I:%M",
        "%F %T %Z",
        "%s",
        "%F %",
    ] {
        assert_eq!(refused_setting("timestamp", &format(directives)), "format");
    }
    for zone in ["UTC+1", "Europe/Pariss", "Etc/Unknown", "+1", ""] {
        let settings = format!(r#", "zone": "{zone}""#);
        assert_eq!(refused_setting("timestamp", &settings), "zone", "{zone}");
    }
}
