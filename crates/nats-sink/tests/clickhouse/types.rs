//! The edges of each column type. Beyond them ClickHouse would wrap, cut or default in silence.

use serde_json::json;

use super::server::{ClickHouse, again, own_table};
use crate::sql::store::records;
use crate::support::{assert_says, field};

/// Each line has a column's type and a field's, and then values in JSON. One that is followed by `=`
/// reads back as that text, one that follows `!` is rejected, and any other reads back as it is.
const NUMBERS: &str = r#"
Int8 | integer | -128 | 127 | !128 | !-129 | !null
Int16 | integer | -32768 | 32767 | !32768 | !-32769
Int32 | integer | -2147483648 | 2147483647 | !2147483648 | !-2147483649
Int64 | integer | -9223372036854775808 | 9223372036854775807 | !9223372036854775808 | !1.5
UInt8 | integer | 0 | 255 | !256 | !-1
UInt16 | integer | 0 | 65535 | !65536 | !-1
UInt32 | integer | 0 | 4294967295 | !4294967296 | !-1
UInt64 | integer | 0 | 9223372036854775807 | !-1
UInt64 | decimal(38,0) | 18446744073709551615 | !18446744073709551616 | !-1
Int32 | decimal(9,2) | 7.00=7 | !7.5
Int32 | text | "-7" | !"7x" | !"1.5" | !"2147483648"
Int128 | text | "-170141183460469231731687303715884105728" | "170141183460469231731687303715884105727" | !"170141183460469231731687303715884105728"
UInt128 | text | "340282366920938463463374607431768211455" | !"340282366920938463463374607431768211456" | !"-1"
Int256 | text | "-57896044618658097711785492504343953926634992332820282019728792003956564819968" | !"57896044618658097711785492504343953926634992332820282019728792003956564819968"
UInt256 | text | "115792089237316195423570985008687907853269984665640564039457584007913129639935" | !"115792089237316195423570985008687907853269984665640564039457584007913129639936"
Nullable(Int8) | integer | null=NULL | 0 | !128
Float64 | float | 1.7976931348623157e308 | 5e-324 | -0.1
Float64 | integer | 9007199254740992 | !9007199254740993
Float32 | float | 0.1 | 16777216 | 3.4028235e38 | !16777217 | !1e39 | !1e-50
Decimal(9, 2) | decimal(18,4) | 9999999.99 | -9999999.99 | 0.01 | !10000000 | !0.001
Decimal(4, 2) | decimal(18,4) | 99.99 | !100
Decimal(18, 18) | decimal(38,20) | 0.999999999999999999 | !1
Decimal(38, 0) | decimal(38,0) | 99999999999999999999999999999999999999 | -99999999999999999999999999999999999999
Decimal(76, 38) | text | "-99999999999999999999999999999999999999.99999999999999999999999999999999999999" | !"100000000000000000000000000000000000000"
Decimal(9, 2) | float | 0.1 | !0.30000000000000004
Bool | boolean | true | false | !null
UInt8 | boolean | true=1 | false=0
"#;

const TIMES: &str = r#"
Date | date | "1970-01-01" | "2149-06-06" | !"1969-12-31" | !"2149-06-07"
Date32 | date | "1900-01-01" | "1969-12-31" | "2299-12-31"
Date | timestamp | "2026-02-03T00:00:00Z"=2026-02-03 | !"2026-02-03T00:00:01Z"
DateTime('UTC') | timestamp | "1970-01-01 00:00:00" | "2106-02-07 06:28:15" | !"1969-12-31 23:59:59" | !"2106-02-07 06:28:16" | !"2026-01-01 00:00:00.5"
DateTime('Asia/Kolkata') | timestamp | "2026-02-03T04:05:06Z"=2026-02-03 09:35:06
DateTime64(3, 'UTC') | timestamp | "1900-01-01 00:00:00.000" | "1969-12-31 23:59:59.999" | "2299-12-31 23:59:59.999" | !"2026-01-01 00:00:00.0001"
DateTime64(0, 'UTC') | timestamp | "1969-12-31 23:59:59" | !"2026-01-01 00:00:00.1"
DateTime64(6, 'Europe/Paris') | timestamp | "2026-07-01T00:00:00.000001Z"=2026-07-01 02:00:00.000001
DateTime64(9, 'UTC') | timestamp | "2262-04-11 23:47:16.854775"=2262-04-11 23:47:16.854775000 | !"2262-04-11 23:47:16.854776"
DateTime64(3, 'UTC') | text | "2026-02-03T04:05:06.789+01:00"=2026-02-03 03:05:06.789 | !"soon" | !"2026-02-30 00:00:00"
Nullable(Date) | date | null=NULL | "1970-01-01"
"#;

const TEXTS: &str = r#"
String | text | "" | "é😀 ' \\ ? {a:String}" | "a\u0000b" | !null
String | json | {"a":[1.10,9007199254740993]}
String | bytes | "w6k="=é
String | decimal(9,2) | 1.25
LowCardinality(String) | text | "" | "new" | !null
LowCardinality(Nullable(String)) | text | null=NULL | "" | "new"
FixedString(2) | text | "ab" | "é" | !"abc" | !"éa" | !"a"
FixedString(2) | bytes | "w6k="=é | !"YQ=="
Enum8('new' = -128, 'it''s, (paid) = 1' = 127) | text | "new" | "it's, (paid) = 1" | !"NEW" | !"127" | !null
Enum16('a' = -32768, 'é' = 32767) | text | "a" | "é" | !"b"
Nullable(Enum8('a' = 1)) | text | null=NULL | "a"
UUID | uuid | "00112233-4455-6677-8899-aabbccddeeff" | "FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF"=ffffffff-ffff-ffff-ffff-ffffffffffff | !null
UUID | text | "00112233-4455-6677-8899-aabbccddeeff" | !"0011223g-4455-6677-8899-aabbccddeeff"
IPv4 | text | "0.0.0.0" | "192.0.2.255" | !"192.0.2.256" | !"10.1" | !"::1"
IPv6 | text | "2001:db8::1" | "::" | !"2001:db8::g"
SimpleAggregateFunction(max, UInt8) | integer | 255 | !256
"#;

const COLLECTIONS: &str = r#"
Array(UInt8) | list(integer) | [] | [0,255] | ![256] | ![null]
Array(Nullable(Int8)) | list(integer) | [null,-128]=[NULL,-128]
Array(LowCardinality(String)) | list(text) | ["a",""]=['a','']
Array(DateTime('UTC')) | list(timestamp) | ["2026-02-03T04:05:06Z"]=['2026-02-03 04:05:06'] | !["1960-01-01"]
Array(Decimal(4, 2)) | json | [1.25,-99.99] | ![1.255] | !{"a":1} | !1
Array(Array(UInt64)) | json | [[18446744073709551615],[]] | ![[-1]] | ![1]
Map(String, UInt8) | json | {} | {"a":255,"":0}={'a':255,'':0} | !{"a":256} | !{"a":null} | ![1]
Map(UInt8, Array(String)) | json | {"255":["x"]}={255:['x']} | !{"256":[]} | !{"a":[]}
Map(LowCardinality(String), Nullable(String)) | json | {"a":null}={'a':NULL}
JSON | json | {"a":{"b":1},"c":"x"} | ![1] | !"x"
"#;

/// The value in JSON, and what it reads back as unless it is rejected.
fn parse(case: &str) -> (&str, Option<String>) {
    if let Some(value) = case.strip_prefix('!') {
        return (value, None);
    }
    if case.parse::<serde_json::Value>().is_err()
        && let Some((value, text)) = case.rsplit_once('=')
    {
        return (value, Some(text.to_owned()));
    }
    let text = serde_json::from_str(case).unwrap_or_else(|_| case.to_owned());
    (case, Some(text))
}

async fn assert_edges(lines: &str) {
    let (server, mut wrong) = (ClickHouse::current().await, Vec::new());
    for line in lines.trim().lines() {
        let parts: Vec<_> = line.split(" | ").collect();
        let cases: Vec<_> = parts[2..].iter().map(|case| parse(case)).collect();
        server.sql("DROP TABLE IF EXISTS orders").await;
        server.create("orders", &format!("v {}", parts[0])).await;
        let all = records(cases.iter().map(|(value, _)| format!(r#"{{"v":{value}}}"#)));
        let settings = own_table(json!([field("v", parts[1])]));
        // A null may be the table's fault as well as the message's, so it is only a suspect.
        let outcomes = server.write(settings, &all).await.replace('!', "x");
        let letter = |(_, text): &(_, Option<_>)| if text.is_some() { 's' } else { 'x' };
        let letters: String = cases.iter().map(letter).collect();
        let texts: Vec<_> = cases.into_iter().filter_map(|(_, text)| text).collect();
        let found = server.select("toString(v)").await;
        if outcomes != letters || found != texts {
            wrong.push(format!("{line}\n    gave {outcomes} and {found:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn a_number_is_stored_exactly_or_rejected_alone() {
    assert_edges(NUMBERS).await;
}

#[tokio::test]
async fn a_time_is_stored_exactly_or_rejected_alone() {
    assert_edges(TIMES).await;
}

#[tokio::test]
async fn a_text_is_stored_exactly_or_rejected_alone() {
    assert_edges(TEXTS).await;
}

#[tokio::test]
async fn a_collection_is_stored_exactly_or_rejected_alone() {
    assert_edges(COLLECTIONS).await;
}

#[tokio::test]
async fn the_columns_that_the_sink_makes_hold_the_edges_of_each_field_and_null() {
    let server = ClickHouse::current().await;
    let nines = "9999999999999999999999999999.9999999999";
    let uuid = "00112233-4455-6677-8899-aabbccddeeff";
    let edges = [
        ("text", json!("é\0'"), "é\0'"),
        ("integer", json!(i64::MIN), "-9223372036854775808"),
        ("float", json!(5e-324), "5e-324"),
        ("decimal(38,10)", json!(nines), nines),
        ("boolean", json!(false), "false"),
        (
            "timestamp",
            json!("1900-01-01T00:00:00.000001Z"),
            "1900-01-01 00:00:00.000001",
        ),
        ("date", json!("2299-12-31"), "2299-12-31"),
        ("uuid", json!(uuid), uuid),
        ("bytes", json!("w6k="), "é"),
        ("json", json!([1, {"a": null}]), r#"[1,{"a":null}]"#),
    ];
    for (kind, value, text) in edges {
        let settings = json!({"fields": [field("v", kind)]});
        let all = records([json!({ "v": value }), json!({"v": null}), json!({})]);
        assert_eq!(server.write(settings.clone(), &all).await, "sss", "{kind}");
        assert_eq!(server.write(settings, &again(&all)).await, "ddd", "{kind}");
        assert_eq!(server.select("toString(v)").await, [text, "NULL", "NULL"]);
        server.sql("DROP TABLE orders").await;
    }
}

/// How far these types reach depends on the server's version.
#[tokio::test]
async fn a_far_time_is_never_stored_as_another() {
    let server = ClickHouse::current().await;
    let days = ["0001-01-01", "1899-12-31", "2300-01-01", "9999-12-31"];
    let all = records(days.map(|day| json!({"day": day, "at": day})));
    for (name, kind) in [("day", "date"), ("at", "timestamp")] {
        let settings = json!({"fields": [field(name, kind)]});
        let outcomes = server.write(settings, &all).await;
        assert!(outcomes.chars().all(|it| "sx".contains(it)), "{outcomes}");
        let stored = outcomes.match_indices('s').map(|(at, _)| days[at]);
        let found = server.select(&format!("left(toString({name}), 10)")).await;
        assert_eq!(found, Vec::from_iter(stored));
        server.sql("DROP TABLE orders").await;
    }
}

#[tokio::test]
async fn a_type_that_the_sink_cannot_fill_makes_messages_wait() {
    let server = ClickHouse::current().await;
    for kind in [
        "Tuple(id UInt8, name String)",
        "Variant(String, UInt8)",
        "BFloat16",
    ] {
        server.create("orders", &format!("v {kind}")).await;
        let settings = own_table(json!([field("v", "text")]));
        assert_says(&server.complaint(settings.clone()).await, &[kind]);
        assert_eq!(
            server.write(settings, &records([r#"{"v":"1"}"#])).await,
            "?"
        );
        server.sql("DROP TABLE orders").await;
    }
}
