//! Parses the parameters of a query or a form.

use std::collections::HashMap;

use super::{OAuthError, OAuthErrorCode};

/// The parameters of a query or a form. It has no `Debug`, because they hold secrets.
pub struct FormParams(HashMap<String, Vec<String>>);

impl FormParams {
    /// Parses URL-encoded parameters. As in RFC 6749, an empty one is absent and a repeated one is
    /// an error. Only `resource` may be repeated (RFC 8707).
    pub fn parse(encoded: &[u8]) -> Result<Self, OAuthError> {
        let mut params = HashMap::<_, Vec<_>>::new();
        for (name, value) in
            url::form_urlencoded::parse(encoded).filter(|(_, value)| !value.is_empty())
        {
            let may_repeat = name == "resource";
            let values = params.entry(name.into_owned()).or_default();
            if !values.is_empty() && !may_repeat {
                return Err(OAuthErrorCode::InvalidRequest.because("A parameter is repeated."));
            }
            values.push(value.into_owned());
        }
        Ok(Self(params))
    }

    /// Returns an optional parameter.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.first().map(String::as_str)
    }

    /// Gives a parameter this one value.
    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), vec![value.to_owned()]);
    }

    /// Returns every value of `resource`.
    pub(super) fn resources(&self) -> &[String] {
        self.0.get("resource").map_or(&[], Vec::as_slice)
    }

    /// Returns a parameter, or an `invalid_request` error if it is absent.
    pub fn require(&self, name: &str) -> Result<&str, OAuthError> {
        self.get(name).ok_or_else(|| {
            OAuthErrorCode::InvalidRequest.because(format!("The parameter {name} is missing."))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_parameter_is_absent_and_a_repeated_one_is_refused() {
        let params = FormParams::parse(b"a=x+y&b=").unwrap();

        assert_eq!((params.get("a"), params.get("b")), (Some("x y"), None));
        assert!(FormParams::parse(b"a=1&a=2").is_err());
    }
}
