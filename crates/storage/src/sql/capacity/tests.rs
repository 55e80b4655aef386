use super::*;
use crate::sql::StoredColumn;
use crate::table::fields::Value;
use crate::table::{Column, Identifier, Role};

fn stored(capacity: &Capacity) -> StoredColumn {
    StoredColumn::new("v".into(), String::new(), capacity.clone())
}

fn text_field() -> Column {
    Column::new(Identifier::new("v"), FieldType::Text, Role::Field)
}

/// Each of `same` is spelt as the first, and none of `refused` fits.
fn assert_spellings(stored: &StoredColumn, same: &[&str], refused: &[&str]) {
    for text in same {
        assert!(stored.fit(&(*text).into()).is_ok(), "{text}");
        let respelt = stored.respell(&text_field(), (*text).into());
        assert_eq!(respelt, same[0].into(), "{text}");
    }
    for text in refused {
        assert!(stored.fit(&(*text).into()).is_err(), "{text}");
    }
}

#[test]
fn numbers_fit_exactly_or_not_at_all() {
    let check = |capacity, same, refused| assert_spellings(&stored(&capacity), same, refused);
    check(
        Capacity::decimal(5, 2),
        &["1.5", "1.50", "1.5000", "15e-1"],
        &["1.005", "1000", "a", "1e999999999"],
    );
    check(Capacity::decimal(3, -2), &["1200", "12e2"], &["1250"]);
    check(Capacity::decimal(2, 2), &["0", "0.000"], &["1"]);
    check(
        Capacity::integer(8, false),
        &["255", "255.0"],
        &["256", "-1", "1.5"],
    );
    check(
        Capacity::SINGLE,
        &["0.1", "0.10000000149011612"],
        &["16777217", "0.123456789", "1e39"],
    );
}

#[test]
fn times_and_intervals_have_one_spelling() {
    let check = |capacity, same, refused| assert_spellings(&stored(&capacity), same, refused);
    let time = |decimals, has_zone| Capacity::Time { decimals, has_zone };
    check(
        time(0, false),
        &["01:02:00", "1:02", "001:02:00.000"],
        &["01:02:00.5", "01:02+02", "now", "102", "01:60", "é"],
    );
    check(
        time(3, true),
        &["01:02:03.5+02:00", "01:02:03.50+02", "01:02:03.5+0200"],
        &["01:02:03.0005Z", "01:02+é"],
    );
    check(
        Capacity::Interval,
        &[
            "14 months 1 days 12 hours 0 seconds 500000 microseconds",
            "P1Y2M1DT12H0.5S",
            "1 year 2 mons 1.5 days 500ms",
            "14 months 1 day 12:00:00.5",
        ],
        &["1.05 years", "0.0000005 s", "5", "", "P", "1 eon", "1 é"],
    );
    check(
        Capacity::Interval,
        &[
            "0 months 0 days -1 hours -1800 seconds 0 microseconds",
            "-1h30m",
            "-01:30:00",
            "-PT90M",
            "90 minutes ago",
        ],
        &[],
    );
}

#[test]
fn a_list_is_read_from_json_and_from_an_array_literal() {
    let list = StoredColumn {
        is_list: true,
        ..stored(&Capacity::TEXT)
    };
    let items = ["a,\"\\".into(), Value::Null, "NULL".into(), "".into()];
    let same = [
        r#"["a,\"\\",null,"NULL",""]"#,
        &array_literal(&items),
        r#"{ "a,\"\\" , null,"NULL",""}"#,
    ];
    assert_spellings(&list, &same, &["{{a}}", "{a,}", "a", r#"{"a"b}"#]);
}

#[test]
fn the_members_of_an_enum_are_unescaped() {
    let found = members(r"enum('a''b','c\\d','x,y','')", true);
    assert_eq!(found, ["a'b", r"c\d", "x,y", ""]);
}
