use std::ops::ControlFlow;

use nats_sink_storage::sql::Misfit;
use nats_sink_storage::table::fields::Value;

use super::{RowReader, write, write_zero};
use crate::clickhouse::types::{Type, column};

fn written(type_name: &str, value: impl Into<Value>) -> Result<Vec<u8>, Misfit> {
    let (column, mut out) = (Type::parse(type_name).expect(type_name), Vec::new());
    write(&column, &value.into(), &mut out).map(|()| out)
}

/// Feeds the reader a byte at a time, as the worst network would.
fn read(type_name: &str, row: &[u8]) -> Value {
    let wire = Type::parse(type_name).unwrap().to_string();
    let answer = [&[1, 1, b'c', wire.len() as u8], wire.as_bytes(), row].concat();
    let (mut reader, mut values) = (RowReader::default(), Vec::new());
    let mut keep = |row: Vec<Value>| {
        values.extend(row);
        ControlFlow::Continue(())
    };
    for byte in answer {
        assert!(reader.feed(&[byte], &mut keep).unwrap().is_continue());
    }
    reader.finish().unwrap();
    assert_eq!(values.len(), 1, "{type_name}");
    values.remove(0)
}

#[test]
fn values_have_the_bytes_that_the_server_gives_them() {
    // Each is `hex(formatRowNoNewline('RowBinary', CAST(text AS type)))` in ClickHouse 26.11.
    for (type_name, text, expected) in [
        ("Int16", "-2", "FEFF"),
        ("UInt64", "18446744073709551615", "FFFFFFFFFFFFFFFF"),
        ("Float32", "0.5", "0000003F"),
        ("Decimal(9, 2)", "-1.5", "6AFFFFFF"),
        ("Decimal(20, 3)", "12", "E02E0000000000000000000000000000"),
        (
            "UUID",
            "61f0c404-5cb3-11e7-907b-a6006ad3dba0",
            "E711B35C04C4F061A0DBD36A00A67B90",
        ),
        ("Date", "2026-01-31", "0450"),
        ("Date32", "1900-01-01", "219CFFFF"),
        (
            "DateTime64(3, 'UTC')",
            "1969-12-31 23:59:59.5",
            "0CFEFFFFFFFFFFFF",
        ),
        ("IPv4", "1.2.3.4", "04030201"),
        ("IPv6", "2001:db8::1", "20010DB8000000000000000000000001"),
        ("Array(Nullable(Int8))", "[1,null]", "02000101"),
    ] {
        let bytes = written(type_name, text).unwrap();
        let hex = String::from_iter(bytes.iter().map(|byte| format!("{byte:02X}")));
        assert_eq!(hex, expected, "{type_name}");
    }
}

#[test]
fn the_edges_of_each_type_read_back_and_what_lies_beyond_is_refused() {
    let nines = "9".repeat(38);
    let long = "x".repeat(300);
    #[rustfmt::skip]
    let cases: &[(&str, &[&str], &[&str])] = &[
        ("Int8", &["-128", "127"], &["128", "-129", "1.5", "x", ""]),
        ("UInt8", &["0", "255"], &["256", "-1"]),
        ("Int64", &["-9223372036854775808", "9223372036854775807"], &["9223372036854775808"]),
        ("UInt64", &["18446744073709551615"], &["18446744073709551616"]),
        ("Int128", &["-170141183460469231731687303715884105728", "170141183460469231731687303715884105727"], &["-170141183460469231731687303715884105729", "170141183460469231731687303715884105728"]),
        ("UInt128", &["0", "1000", "340282366920938463463374607431768211455"], &["-1", "340282366920938463463374607431768211456", "4e38"]),
        ("Int256", &["-57896044618658097711785492504343953926634992332820282019728792003956564819968", "-1"], &["0.5", "57896044618658097711785492504343953926634992332820282019728792003956564819968"]),
        ("UInt256", &["115792089237316195423570985008687907853269984665640564039457584007913129639935"], &["115792089237316195423570985008687907853269984665640564039457584007913129639936"]),
        ("Decimal(9, 2)", &["9999999.99", "-9999999.99", "0.00"], &["10000000", "0.001"]),
        ("Decimal(38, 0)", &[&nines], &["1e38"]),
        ("Decimal(50, 2)", &["1.25"], &["1.255"]),
        ("Float32", &["0.5", "16777216"], &["16777217", "1e39", "nan"]),
        ("Float64", &["0.1"], &["9007199254740993"]),
        ("Bool", &["true", "false"], &["2"]),
        ("LowCardinality(String)", &["", "é\0", &long], &[]),
        ("Enum8('a' = 1, 'it\\'s' = -2)", &["a", "it's"], &["A", "1", ""]),
        ("UUID", &["61f0c404-5cb3-11e7-907b-a6006ad3dba0"], &["61f0"]),
        ("Date", &["1970-01-01", "2149-06-06"], &["1969-12-31", "2149-06-07", "2026-01-01T01:00:00Z"]),
        ("Date32", &["1900-01-01", "2299-12-31"], &["1899-12-31", "2300-01-01"]),
        ("IPv4", &["1.2.3.4"], &["::1", "1.2.3.0/24", "1.2.3"]),
        ("IPv6", &["::1", "::ffff:1.2.3.4"], &["::/0"]),
        ("JSON", &["{\"a\":1}"], &["[1]", "1", "{"]),
        ("Array(Nullable(UInt8))", &["[]", "[1,null]"], &["[256]", "1", "[[1]]"]),
        ("Array(Array(String))", &["[[\"a\"],[]]"], &["[null]", "[[null]]", "[\"a\"]"]),
        ("Map(String, Array(Int8))", &["{}", "{\"a\":[1],\"b\":[]}"], &["[]", "{\"a\":[128]}"]),
        ("Map(UInt8, String)", &["{\"1\":\"a\"}"], &["{\"a\":\"a\"}", "{\"1\":null}"]),
    ];
    for (type_name, edges, beyond) in cases {
        for text in *edges {
            let bytes = written(type_name, *text).expect(text);
            assert_eq!(
                read(type_name, &bytes).to_text().unwrap(),
                *text,
                "{type_name}"
            );
        }
        for text in *beyond {
            assert!(
                written(type_name, *text).is_err(),
                "{type_name} took {text}"
            );
        }
    }
}

#[test]
fn a_time_keeps_its_instant_or_is_refused() {
    #[rustfmt::skip]
    let cases: &[(&str, &[&str], &[&str])] = &[
        (
            "DateTime('Asia/Tokyo')",
            &["1970-01-01T00:00:00Z", "2106-02-07T06:28:15Z"],
            &["1969-12-31T23:59:59Z", "2106-02-07T06:28:16Z", "2026-01-01T00:00:00.5Z"],
        ),
        (
            "DateTime64(3)",
            &["1900-01-01T00:00:00Z", "1969-12-31T23:59:59.999Z", "2299-12-31T23:59:59.999Z"],
            &["1899-12-31T23:59:59.999Z", "2300-01-01T00:00:00Z", "2026-01-01T00:00:00.0001Z"],
        ),
        ("DateTime64(9, 'UTC')", &["2262-04-11T23:47:16.854775Z"], &["2262-04-11T23:47:17Z"]),
    ];
    for (type_name, edges, beyond) in cases {
        for text in *edges {
            let time = nats_sink_model::record::Timestamp::parse(text).unwrap();
            let bytes = written(type_name, *text).expect(text);
            assert_eq!(read(type_name, &bytes), Value::Timestamp(time), "{text}");
        }
        for text in *beyond {
            assert!(
                written(type_name, *text).is_err(),
                "{type_name} took {text}"
            );
        }
    }
}

#[test]
fn a_null_is_refused_unless_the_type_has_one_or_can_be_empty() {
    for (type_name, stored) in [
        ("String", None),
        ("Int64", None),
        ("LowCardinality(Nullable(String))", Some(Value::Null)),
        ("Array(String)", Some(Value::List(Vec::new()))),
        ("Map(String, String)", Some(Value::Json("{}".into()))),
    ] {
        let bytes = written(type_name, Value::Null).ok();
        assert_eq!(bytes.map(|it| read(type_name, &it)), stored, "{type_name}");
        assert_eq!(
            column("c".into(), type_name.into()).refuses_null,
            stored.is_none()
        );
    }
}

#[test]
fn bytes_stay_bytes_and_are_never_padded() {
    let bytes = Value::Bytes(vec![0xff, 0]);
    assert_eq!(written("String", bytes.clone()), Ok(vec![2, 0xff, 0]));
    assert_eq!(written("FixedString(2)", bytes.clone()), Ok(vec![0xff, 0]));
    assert!(written("FixedString(3)", bytes).is_err());
    assert!(written("FixedString(2)", "EUR").is_err());
}

#[test]
fn each_type_has_a_zero_that_it_takes() {
    #[rustfmt::skip]
    let types = [
        "Bool", "Int16", "UInt256", "Float32", "Float64", "Decimal(20, 2)", "String", "UUID",
        "FixedString(3)", "Date", "Date32", "DateTime", "DateTime64(3)", "IPv4", "IPv6", "JSON",
        "Enum8('a' = 1)", "Nullable(Int8)", "Array(Int8)", "Map(String, Int8)",
    ];
    for type_name in types {
        let mut zero = Vec::new();
        write_zero(&Type::parse(type_name).unwrap(), &mut zero);
        assert_eq!(
            written(type_name, read(type_name, &zero)),
            Ok(zero),
            "{type_name}"
        );
    }
}

#[test]
fn an_answer_that_breaks_off_or_is_a_web_page_is_an_error() {
    for answer in [
        &b""[..],
        b"Ok.\n",
        b"<html></html>",
        b"\x01\x01c\x05Int16\x01",
        b"\x00\x00",
    ] {
        let mut reader = RowReader::default();
        let fed = reader.feed(answer, &mut |_| panic!("it has no row"));
        assert!(fed.and_then(|_| reader.finish()).is_err(), "{answer:?}");
    }
}

#[test]
fn types_without_an_exact_form_are_not_filled() {
    for type_name in [
        "Tuple(a Int8)",
        "Dynamic",
        "Variant(Int8, String)",
        "BFloat16",
        "Point",
    ] {
        assert_eq!(Type::parse(type_name), None, "{type_name}");
    }
}
