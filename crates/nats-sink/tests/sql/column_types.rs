//! Columns of types that the sink would not choose.

use serde_json::{Value, json};

use super::auto::keyed;
use super::blame::{KEY, create_with};
use super::store::{Store, records, write};
use crate::custody::{STREAM_TOO, drain, verify};
use crate::support::{Rig, field};

const ID: &str = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";

/// A column's type, its field's type, a value that it keeps, and one that it would not, as JSON.
type Case = (&'static str, &'static str, &'static str, &'static str);

const QUOTED_ID: &str = r#""A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11""#;
const WHOLE_SECOND: &str = r#""2026-01-02T03:04:05+01:00""#;
const MICROS: &str = r#""2026-01-02T03:04:05.000001Z""#;

const TYPED: &[Case] = &[
    ("decimal(12,2)", "decimal(18,4)", "1.25", "1.255"),
    ("decimal(12,2)", "float", "0.1", "0.30000000000000004"),
    ("float4", "float", "0.1", "16777217"),
    ("smallint", "text", r#""12""#, r#""1.5""#),
    ("timestamp(3)", "timestamp", WHOLE_SECOND, MICROS),
    ("date", "timestamp", r#""2026-01-02T00:00:00Z""#, MICROS),
    ("time", "text", r#""01:02""#, r#""01:02:03+02""#),
];

const POSTGRES: &[Case] = &[
    ("uuid", "text", QUOTED_ID, r#""secret""#),
    ("inet", "text", r#""2001:DB8::1/128""#, r#""secret""#),
    ("cidr", "text", r#""10.1.0.0/16""#, r#""10.1.0.1/16""#),
    ("macaddr", "text", r#""08-00-2B-01-02-03""#, r#""08""#),
    ("timetz(0)", "text", r#""01:02+02""#, r#""01:02:03.5""#),
    ("interval", "text", r#""P1DT2H""#, r#""1.05 years""#),
    ("interval day", "text", r#""2 days""#, r#""P1DT2H""#),
    ("jsonb", "text", r#""[1]""#, r#""secret""#),
    ("bytea", "text", r#""\\x00ff""#, r#""\\xzz""#),
    ("money", "decimal(9,3)", "1.5", "1.005"),
    ("bit(2)", "text", r#""10""#, r#""101""#),
    ("varchar(2)[]", "list(text)", r#"["\"",null]"#, r#"["a  "]"#),
    ("numeric(5,2)[]", "text", r#""{1.5}""#, r#""{1.555}""#),
    ("@_pair", "list(integer)", "[1,2]", "[1,2,3]"),
    ("@_state[]", "list(text)", r#"["new"]"#, r#"["secret"]"#),
];

const MYSQL: &[Case] = &[
    ("datetime", "timestamp", WHOLE_SECOND, MICROS),
    ("tinyint unsigned", "integer", "255", "-1"),
    ("bit(1)", "integer", "1", "2"),
    ("float(5,2)", "float", "1.25", "1.255"),
    ("binary(16)", "text", QUOTED_ID, r#""secret""#),
    ("set('a','b')", "list(text)", r#"["b","a"]"#, r#"["A"]"#),
];

const DUCKDB: &[Case] = &[
    ("uuid", "text", QUOTED_ID, r#""secret""#),
    ("enum('a','b')", "text", r#""a""#, r#""A""#),
    ("hugeint", "text", "18446744073709551616", "1.5"),
    ("interval", "text", r#""P1DT2H""#, r#""0.0000005 s""#),
    ("decimal(5,2)[]", "list(float)", "[1.5,null]", "[1.555]"),
    (
        "struct(x decimal(5,2))",
        "json",
        r#"{"x":1.50}"#,
        r#"{"x":1.555}"#,
    ),
    (
        "map(varchar, int)",
        "json",
        r#"{"a":1}"#,
        r#"{"a":"secret"}"#,
    ),
];

const SQLITE: &[Case] = &[
    (
        "numeric",
        "decimal(30,2)",
        "1.25",
        "12345678901234567890.25",
    ),
    ("real", "integer", "7", "9007199254740993"),
    ("uuid", "text", QUOTED_ID, r#""007""#),
];

pub async fn a_column_of_any_type_takes_a_value_exactly_or_rejects_it(store: &Store) {
    let cases = if store.is_postgres() {
        let types = "CREATE DOMAIN @_pair AS int[] CHECK (cardinality(VALUE) = 2); \
                     CREATE TYPE @_state AS ENUM ('new')";
        store.execute(types).await;
        [TYPED, POSTGRES].concat()
    } else if store.is_mysql() {
        [TYPED, MYSQL].concat()
    } else if store.is_sqlite() {
        SQLITE.to_vec()
    } else {
        [TYPED, DUCKDB].concat()
    };
    let numbered = || cases.iter().enumerate();
    let null = if store.is_mysql() { " NULL" } else { "" };
    let columns = Vec::from_iter(numbered().map(|(n, case)| format!("c{n} {}{null}", case.0)));
    create_keyed(store, &columns.join(", ")).await;
    let fields = Vec::from_iter(numbered().map(|(n, case)| field(&format!("c{n}"), case.1)));
    let kept = Vec::from_iter(numbered().map(|(n, case)| format!(r#""c{n}":{}"#, case.2)));
    let mut payloads = vec![format!("{{{}}}", kept.join(","))];
    payloads.extend(numbered().map(|(n, case)| format!(r#"{{"c{n}":{}}}"#, case.3)));
    let (sink, records) = (store.sink(json!({"fields": fields})), records(payloads));
    let rejections = "x".repeat(cases.len());
    assert_eq!(write(&*sink, &records).await, format!("s{rejections}"));
    // It is a duplicate only if the row reads back as the message gives it.
    assert_eq!(write(&*sink, &records[..1]).await, "d");
    if !store.is_sqlite() {
        let stored = store.select("CONCAT(c0, ' ', c2, ' ', c3, ' ', c6)").await;
        assert_eq!(stored, ["1.25 0.1 12 01:02:00"]);
    }
}

/// MySQL takes no `text` in a key.
pub async fn create_keyed(store: &Store, columns: &str) {
    if store.is_mysql() {
        create_with(store, columns).await;
        let key = format!("ALTER TABLE @ MODIFY stream_name varchar(99), ADD {KEY}");
        store.execute(&key).await;
    } else {
        create_with(store, &format!("{columns}, {KEY}")).await;
    }
}

pub async fn a_key_has_one_row_however_it_is_spelt(store: &Store) {
    let upper = ID.to_uppercase();
    let id_type = if store.is_mysql() {
        "binary(16)"
    } else {
        "uuid"
    };
    let keys = if store.is_sqlite() {
        vec![("real", ["1.50", "1.5", "15e-1"])]
    } else {
        vec![
            (id_type, [upper.as_str(), ID, upper.as_str()]),
            ("time", ["01:02", "1:02:00", "01:02:00.000"]),
            ("decimal(5,2)", ["1.5", "1.50", "15e-1"]),
        ]
    };
    for (declared, spellings) in keys {
        create_with(store, &format!("id {declared} PRIMARY KEY")).await;
        let sink = store.sink(json!({"fields": [field("id", "text")], "upsert_key": ["id"]}));
        let records = records(spellings.map(|id| json!({"id": id})));
        assert_eq!(write(&*sink, &records[..2]).await, "ss", "{declared}");
        assert_eq!(write(&*sink, &records[2..]).await, "s", "{declared}");
        assert_eq!(write(&*sink, &records).await, "ddd", "{declared}");
        assert_eq!(store.sequences().await, [3]);
    }
}

pub async fn uuids_bytes_and_lists_are_stored_and_read_back(store: &Store) {
    let values = [
        ("uuid", json!(ID)),
        ("bytes", json!("AP8=")),
        ("bytes", json!("YWJjZA==")),
        ("list(text)", json!(["a,\"\\", "", null, "NULL"])),
        ("list(integer)", json!([9_007_199_254_740_993_i64])),
        ("list(decimal(30,2))", json!(["12345678901234567890.10"])),
        ("list(boolean)", json!([true, false])),
        ("list(timestamp)", json!(["2026-01-02T03:04:05.000006Z"])),
        ("list(bytes)", json!(["AP8=", "YWJjZA=="])),
        ("list(uuid)", json!([])),
    ];
    let named = || (0..).map(|n| format!("c{n}")).zip(&values);
    let fields = Vec::from_iter(named().map(|(name, (kind, _))| field(&name, kind)));
    let payload = Value::from_iter(named().map(|(name, (_, value))| (name, value.clone())));
    let sink = store.sink(json!({"fields": fields, "upsert_key": ["c0", "c1"]}));
    let records = records([&payload, &payload]);
    for (part, outcomes) in [(0..1, "s"), (0..2, "ds"), (1..2, "d")] {
        assert_eq!(write(&*sink, &records[part]).await, outcomes);
    }
    let hex = if store.is_postgres() {
        "upper(encode(c1, 'hex'))"
    } else {
        "hex(c1)"
    };
    let text = if store.is_mysql() { "char" } else { "text" };
    let columns = format!("c0, {hex}, CAST(c4 AS {text})");
    let stored = store.select(&columns).await;
    let list = if store.is_postgres() {
        "{9007199254740993}"
    } else {
        "[9007199254740993]"
    };
    assert_eq!(stored, [format!("{ID}|00FF|{list}")]);
}

pub async fn times_stay_whole_in_columns_of_text(store: &Store) {
    create_keyed(
        store,
        "seen varchar(40), due varchar(40), times varchar(99)",
    )
    .await;
    let fields = [
        field("seen", "timestamp"),
        field("due", "date"),
        field("times", "list(timestamp)"),
    ];
    let time = "2026-01-02T03:04:05.000001+00:00";
    let records = records([json!({"seen": time, "due": "2026-01-02", "times": [time]})]);
    let sink = store.sink(json!({"fields": fields}));
    assert_eq!(write(&*sink, &records).await, "s");
    assert_eq!(write(&*sink, &records).await, "d");
    let seen = store.select("seen").await;
    assert!(seen[0].contains("03:04:05.000001"), "{seen:?}");
    let others = store.select("due, times").await;
    assert_eq!(others, [format!(r#"2026-01-02|["{time}"]"#)]);
}

pub async fn bad_text_for_an_extensions_type_holds_up_no_other_message(store: &Store) {
    store.execute("CREATE EXTENSION IF NOT EXISTS hstore").await;
    create_keyed(store, "tags hstore").await;
    let records = records(["a=>1", "=>", "b=>2"].map(|tags| json!({"tags": tags})));
    let settings = json!({"fields": [field("tags", "text")]});
    let outcomes = store.write(settings, &records).await;
    // It is an internal error before PostgreSQL 16.
    assert!(["s!s", "sxs"].contains(&outcomes.as_str()), "{outcomes}");
    assert_eq!(store.sequences().await, [1, 3]);
}

pub async fn verify_passes_a_key_that_its_column_refused_and_json_in_an_array(store: &Store) {
    let create = "CREATE TYPE @_state AS ENUM ('new', 'paid'); \
                  CREATE TABLE @ (state @_state PRIMARY KEY, times timestamptz[])";
    store.execute(create).await;
    let payload = |state| json!({"state": state, "times": ["2026-01-02T03:04:05+01:00"]});
    let payloads = ["new", "lost", "paid"].map(|state| payload(state).to_string());
    let rig = Rig::with_payloads(payloads).await;
    let fields = [field("state", "text"), field("times", "json")];
    let settings = json!({"event_columns": [], "fields": fields, "upsert_key": ["state"]});
    let config = store.worker_config(&rig, settings);
    drain(&config).await;
    let verdict = verify(&config, &STREAM_TOO).await;
    verdict.finds(&[]).counts("matched_rows", 2);
    store.commit("DELETE FROM @ WHERE state = 'paid'").await;
    verify(&config, &STREAM_TOO).await.finds(&["missing 3"]);
}

pub async fn a_partial_update_that_its_column_refuses_is_rejected_at_once(store: &Store) {
    let create = "CREATE TYPE @_state AS ENUM ('new'); CREATE DOMAIN @_count AS int NOT NULL; \
                  CREATE TABLE @ (id bigint PRIMARY KEY, items @_count, state @_state)";
    store.execute(create).await;
    let payloads = [
        r#"{"id":1,"items":2,"state":"new"}"#,
        r#"{"id":1,"state":"lost"}"#,
    ];
    let (all, mut settings) = (records(payloads), keyed());
    settings["missing"] = json!("keep");
    assert_eq!(store.write(settings.clone(), &all[..1]).await, "s");
    assert_eq!(store.write(settings, &all[1..]).await, "x");
    assert_eq!(store.query("SELECT state::text FROM @").await, ["new"]);
}

pub async fn auto_reads_empty_text_as_null_where_the_type_has_no_such_value(store: &Store) {
    let create = "CREATE TYPE @_state AS ENUM ('new'); CREATE TYPE @_mark AS ENUM ('', 'x'); \
                  CREATE TABLE @ (id bigint PRIMARY KEY, state @_state, span int4range, \
                  place point, mark @_mark, note text)";
    store.execute(create).await;
    let all = records([r#"{"id":1,"state":"","span":"","place":"","mark":"","note":""}"#]);
    assert_eq!(store.write(keyed(), &all).await, "s");
    let query = "SELECT state::text, span::text, place::text, mark::text, note FROM @";
    assert_eq!(store.query(query).await, ["NULL|NULL|NULL||"]);
}
