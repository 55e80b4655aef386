//! A time or a number gives the value that it was made from, however it is spelt.

use nats_sink_model::config::Setting;
use nats_sink_model::record::{Record, Timestamp};
use nats_sink_storage::table::fields::{Decimal, Fields, Value};
use serde_json::json;

use crate::draw::Draw;
use crate::{SECRET, Verdict, assert_fit_for_a_log};

/// A day within either end of the years 1 to 9999, so that any offset fits.
const FIRST_SECOND: i64 = -62_135_510_400;
const LAST_SECOND: i64 = 253_402_214_400;

pub fn check(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    check_rounding(draw);
    check_float(draw);
    let second = FIRST_SECOND + draw.any::<i64>().rem_euclid(LAST_SECOND - FIRST_SECOND);
    let nanos = draw.any::<u32>() % 1_000_000_000;
    let micros = second * 1_000_000 + i64::from(nanos / 1000);
    let expected = Some(Value::Timestamp(Timestamp::from_micros(micros)));

    let (unit, power) = draw.pick(&[("s", 9), ("ms", 6), ("us", 3), ("ns", 0)]);
    let count = format!(
        "{}e-{power}",
        i128::from(second) * 1_000_000_000 + i128::from(nanos)
    );
    let counted = read(json!({"type": "timestamp", "unit": unit}), &count);
    assert_eq!(counted, expected, "{count} {unit}");

    let text = spell(second, nanos, draw);
    assert_eq!(read_time(&text), expected, "{text}");
    check_damaged(&String::from_utf8_lossy(&draw.damaged(text.as_bytes())))
}

/// A short float is read in a way of its own, which an exponent avoids.
fn check_float(draw: &mut Draw<'_>) {
    let piece = |draw: &mut Draw<'_>| draw.pick(&["0", "1", "9", "37", "0000", "99999", ".", "-"]);
    let text = draw.up_to(8, piece).concat() + draw.pick(&["0", "3", "."]);
    let float = |text: &str| read(json!({"type": "float"}), &json!(text).to_string());
    assert_eq!(float(&text), float(&format!("{text}e0")), "{text}");
}

fn spell(second: i64, nanos: u32, draw: &mut Draw<'_>) -> String {
    let minutes = draw.below(28 * 60) as i64 - 14 * 60;
    let local = Timestamp::from_micros((second + minutes * 60) * 1_000_000).to_string();
    let (date, clock) = (&local[..10], &local[11..19]);
    let sign = if minutes < 0 { '-' } else { '+' };
    let (hours, minutes) = (minutes.abs() / 60, minutes.abs() % 60);
    let (between, point) = (draw.pick(&["T", "t", " "]), draw.pick(&[".", ","]));
    let (finer, colon) = (draw.pick(&["", "000", "999"]), draw.pick(&[":", ""]));
    let (before, after) = draw.pick(&[("", ""), (" ", ""), (" ", " CET"), (" ", " CET m=+0.1")]);
    let offset = format!("{before}{sign}{hours:02}{colon}{minutes:02}{after}");
    format!("{date}{between}{clock}{point}{nanos:09}{finer}{offset}")
}

/// Whatever is taken is the instant that the reader of Python's forms sees, if that sees one.
fn check_damaged(text: &str) -> Verdict {
    match (read_time(text), Timestamp::parse(text)) {
        (None, _) => "refused",
        (Some(ours), Some(theirs)) => {
            assert_eq!(ours, Value::Timestamp(theirs), "{text}");
            "as Python"
        }
        (Some(_), None) => "beyond Python",
    }
}

fn check_rounding(draw: &mut Draw<'_>) {
    let digits = i128::from(draw.any::<i64>() >> draw.below(64));
    let (cut, scale) = (draw.below(22) as u32, draw.below(10) as u8);
    let divisor = 10_i128.pow(cut);
    let unscaled = digits.signum() * ((2 * digits.abs() + divisor) / (2 * divisor));
    let number = format!("{digits}e-{}", cut + u32::from(scale));
    let kind = format!("decimal(38,{scale})");
    let rounded = Some(Value::Decimal(Decimal { unscaled, scale }));
    assert_eq!(
        read(json!({"type": kind, "round": true}), &number),
        rounded,
        "{number}"
    );
    let exact = rounded.filter(|_| digits % divisor == 0);
    assert_eq!(read(json!({"type": kind}), &number), exact, "{number}");
}

fn read_time(text: &str) -> Option<Value> {
    read(json!({"type": "timestamp"}), &json!(text).to_string())
}

fn read(mut field: serde_json::Value, value: &str) -> Option<Value> {
    (field["name"], field["from"]) = ("v".into(), "$[0]".into());
    let fields = Fields::from_json(&format!("[{field}]")).unwrap();
    match fields.extract(&Record::sample(1, "a", format!("[{value},\"{SECRET}\"]"))) {
        Ok(mut values) => values.pop(),
        Err(rejection) => {
            assert_fit_for_a_log(rejection.reason.as_str());
            None
        }
    }
}
