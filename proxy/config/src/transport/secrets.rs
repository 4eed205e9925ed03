//! Finds the secrets in a URL or a command line, so that errors and logs can leave them out.

use url::Url;

/// A variable or a flag with one of these in its name is taken to hold a secret.
pub(crate) const SECRET_WORDS: [&str; 6] = ["key", "token", "secret", "pass", "auth", "credential"];

/// The secrets that flags among `args` have as their values, and that URLs hold.
pub(super) fn secrets_among<'a>(args: impl Iterator<Item = &'a str>) -> Vec<String> {
    let (mut secrets, mut before) = (Vec::new(), "");
    for arg in args {
        let (name, content) = match arg.starts_with('-') {
            true => arg.split_once('=').unwrap_or(("", arg)),
            false if before.starts_with('-') && !before.contains('=') => (before, arg),
            false => ("", arg),
        };
        secrets.extend(secrets_in(name, content));
        before = arg;
    }
    secrets
}

/// The secrets in the `content` of a variable or a flag that was written into the file itself.
pub(super) fn secrets_in(name: &str, content: &str) -> Vec<String> {
    let name = name.to_ascii_lowercase();
    let mut secrets = Url::parse(content).map(|url| url_secrets(&url)).unwrap_or_default();
    if SECRET_WORDS.iter().any(|word| name.contains(word)) {
        secrets.push(content.to_owned());
    }
    secrets
}

pub(super) fn url_secrets(url: &Url) -> Vec<String> {
    let decoded = url.query_pairs().map(|(_, value)| value.into_owned());
    let as_sent = url.query().into_iter().flat_map(|query| query.split('&'));
    let as_sent = as_sent.filter_map(|pair| Some(pair.split_once('=')?.1)).chain(url.password());
    as_sent.map(str::to_owned).chain(decoded).collect()
}
