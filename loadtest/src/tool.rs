//! The tools that can be called, and what they return.

use serde_json::{Value, json};

/// The size of a large result.
const LARGE_BYTES: usize = 100_000;

/// A tool that the upstream answers, always with the same result.
#[derive(Clone, Copy)]
pub(crate) enum Tool {
    Small,
    Text,
    Rows,
}

impl Tool {
    pub(crate) const ALL: [Self; 3] = [Self::Small, Self::Text, Self::Rows];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Small => "get_status",
            Self::Text => "read_log",
            Self::Rows => "query_orders",
        }
    }

    pub(crate) fn result(self) -> Value {
        match self {
            Self::Small => text_result("All 12 checks have passed."),
            Self::Text => text_result(&large(log_line).concat()),
            Self::Rows => {
                let mut result = text_result("The orders are in the structured content.");
                result["structuredContent"] = json!({ "rows": large(order) });
                result
            }
        }
    }
}

fn text_result(text: &str) -> Value {
    json!({ "resultType": "complete", "content": [{ "type": "text", "text": text }] })
}

/// Makes items until they add up to a large result.
fn large<T: ToString>(make: fn(usize) -> T) -> Vec<T> {
    let (mut items, mut bytes) = (Vec::new(), 0);
    while bytes < LARGE_BYTES {
        let item = make(items.len());
        bytes += item.to_string().len();
        items.push(item);
    }
    items
}

/// Has escapes and non-ASCII text, as real output does: plain letters would flatter a JSON scanner.
fn log_line(number: usize) -> String {
    format!("Step {number}: built \"module-{number}\" for the Zürich office with no warnings.\n")
}

fn order(number: usize) -> Value {
    json!({
        "id": number,
        "customer": format!("Customer {}", number % 97),
        "total": number as f64 * 1.25,
        "paid": number.is_multiple_of(3),
        "coupon": null,
        "tags": ["web", "standard"],
    })
}
