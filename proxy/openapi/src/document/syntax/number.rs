//! Spells YAML's numbers as JSON does.

/// The most characters in a number. Python refuses to parse an integer of some thousand digits.
const MAX_LENGTH: usize = 400;

/// The number in JSON's spelling with all its digits, if the text is a finite number.
pub(in crate::document) fn json_number(text: &str) -> Option<String> {
    for (prefix, radix) in [("0x", 16), ("0o", 8)] {
        if let Some(digits) = text.strip_prefix(prefix) {
            return u128::from_str_radix(digits, radix).ok().map(|number| number.to_string());
        }
    }
    // Rust's grammar of a finite float is that of YAML 1.2.
    if text.len() > MAX_LENGTH || !text.parse::<f64>().is_ok_and(f64::is_finite) {
        return None;
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    let unsigned = text.trim_start_matches(['+', '-']);
    let (digits, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let whole = Some(whole.trim_start_matches('0')).filter(|it| !it.is_empty()).unwrap_or("0");
    let point = if fraction.is_empty() { "" } else { "." };
    Some(format!("{sign}{whole}{point}{fraction}{exponent}"))
}
