//! How a value is printed in text formats.

const SIGNIFICANT_DIGITS: i32 = 12;

/// A whole number bare, and any other as C's `%.12g`.
pub fn number_text(value: f64) -> String {
    if value.fract() == 0.0 {
        // Adding zero turns -0 into 0.
        return format!("{:.0}", value + 0.0);
    }
    let scientific = format!("{value:.*e}", SIGNIFICANT_DIGITS as usize - 1);
    let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or_default();
    // Parsing and printing again drops the zeros at the end.
    let shortest = |text: &str| text.parse().unwrap_or(value).to_string();
    if (-4..SIGNIFICANT_DIGITS).contains(&exponent) {
        shortest(&scientific)
    } else {
        format!("{}e{exponent:+03}", shortest(digits))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_are_bare_and_others_have_twelve_digits() {
        for (value, text) in [
            (-0.0, "0"),
            (-3.0, "-3"),
            (1e30, "1000000000000000019884624838656"),
            (1.0 / 3.0, "0.333333333333"),
            (0.0001, "0.0001"),
            (-0.000_012_5, "-1.25e-05"),
            (1e-120, "1e-120"),
            (1_798_196_601.922_343, "1798196601.92"),
            (99.999_999_999_999_9, "100"),
            (999_999_999_999.5, "1e+12"),
        ] {
            assert_eq!(number_text(value), text);
        }
    }
}
