//! Header values and media types.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use proptest::prelude::*;
use wyegate_wire::header::{self, NAME};

fn decode(values: &[&[u8]]) -> Option<String> {
    let headers = values.iter().map(|value| (NAME, HeaderValue::from_bytes(value).unwrap()));
    header::decode(&headers.collect(), &NAME).map(String::from)
}

#[test]
fn only_unsafe_text_is_wrapped_in_base64() {
    for (text, value) in [
        ("", ""),
        ("file:///a b?c=d", "file:///a b?c=d"),
        ("=?base64?unclosed", "=?base64?unclosed"),
        ("=?BASE64?YQ==?=", "=?BASE64?YQ==?="),
        ("é", "=?base64?w6k=?="),
        (" a", "=?base64?IGE=?="),
        ("a\t", "=?base64?YQk=?="),
        ("a\r\nb", "=?base64?YQ0KYg==?="),
        ("\x7f", "=?base64?fw==?="),
        ("=?base64?literal?=", "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="),
    ] {
        assert_eq!(header::encode(text), value);
        assert_eq!(decode(&[value.as_bytes()]).as_deref(), Some(text));
    }
}

#[test]
fn missing_repeated_or_badly_encoded_header_has_no_text() {
    let cases: [&[&[u8]]; 5] =
        [&[], &[b"a", b"a"], &[b"=?base64?!!!!?="], &[b"=?base64?/w==?="], &["é".as_bytes()]];
    for values in cases {
        assert_eq!(decode(values), None, "{values:?}");
    }
}

#[test]
fn content_type_is_matched_by_its_essence() {
    for (value, matches) in [
        ("application/json", true),
        ("application/json;charset=UTF-8", true),
        ("Application/JSON\t; charset=\"utf-8\"", true),
        ("application/json-seq", false),
        ("text/plain; a=application/json", false),
        ("", false),
    ] {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(value))]);
        assert_eq!(header::has_content_type(&headers, header::JSON), matches, "{value}");
    }
    assert!(!header::has_content_type(&HeaderMap::new(), header::JSON));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_survives_a_header(
        start in r"(=\?base64\?)?",
        middle in crate::text(),
        end in r"(\?=)?",
    ) {
        let text = start + &middle + &end;
        let value = header::encode(&text);

        prop_assert!(value.as_bytes().iter().all(|byte| (b' '..=b'~').contains(byte)));
        // HTTP strips the blanks around a value.
        prop_assert_eq!(decode(&[value.as_bytes().trim_ascii()]), Some(text));
    }
}
