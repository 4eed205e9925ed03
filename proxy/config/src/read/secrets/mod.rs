//! Finds the secrets in an upstream's URL, headers, arguments and environment.
//!
//! A value is judged by its name (`secret_names`) and by its form (`secret_forms`). A plain
//! setting is never a secret: redacting `production` would corrupt every result with that word.

mod secret_forms;
mod secret_names;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use self::secret_forms::{
    has_vendor_prefix, is_common_setting, is_path, is_plain, is_random, is_simple_name,
};
use self::secret_names::SecretNameKind;

/// The schemes that stand before a credential in an `Authorization` header.
const SCHEMES: [&str; 7] = ["bearer", "basic", "token", "apikey", "api-key", "bot", "ssws"];

/// A part of an upstream's settings that must be kept from its clients.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum DetectedSecret {
    /// Its name or its form marks it as a credential. It is redacted wherever it appears.
    Credential(String),
    /// It stands where people put credentials, and is no plain setting. It is redacted in errors
    /// and logs, where a wrong guess does little harm.
    Possible(String),
}

impl DetectedSecret {
    pub(crate) fn text(&self) -> &str {
        let (Self::Credential(text) | Self::Possible(text)) = self;
        text
    }

    pub(crate) fn credential(&self) -> Option<&str> {
        matches!(self, Self::Credential(_)).then(|| self.text())
    }
}

/// The secrets in a header, in a URL's query or in what a `${...}` reference yields.
pub(crate) fn secrets_in_likely_place(name: &str, content: &str) -> Vec<DetectedSecret> {
    let mut secrets = secrets_in(name, content);
    if secrets.is_empty() && !is_plain(content.trim()) {
        secrets.push(DetectedSecret::Possible(content.trim().to_owned()));
    }
    secrets
}

/// The secrets in the `content` of the variable, flag or header `name`.
pub(crate) fn secrets_in(name: &str, content: &str) -> Vec<DetectedSecret> {
    let (kind, content) = (SecretNameKind::of(name), content.trim());
    if content.starts_with(['{', '['])
        && let Ok(json) = serde_json::from_str(content)
    {
        return secrets_in_json(name, &json);
    }
    if content.contains("PRIVATE KEY-----") {
        // Line by line, since a server may wrap or escape the line breaks in any way.
        let lines = content.split("\\n").flat_map(str::split_whitespace);
        let lines = lines.filter(|line| line.len() >= 16 && !line.contains("-----"));
        return lines.map(|line| DetectedSecret::Credential(line.to_owned())).collect();
    }
    // JDBC writes a second scheme before a URL's own.
    let content = content.strip_prefix("jdbc:").unwrap_or(content);
    if content.contains("://")
        && let Some((url, options)) = content.split_once(';')
        && options.contains('=')
    {
        return [url, options].into_iter().flat_map(|part| secrets_in("", part)).collect();
    }
    if let Some(url) = Url::parse(content).ok().filter(Url::has_authority) {
        return url_secrets(&url);
    }
    if let Some(password) = password_before_host(content) {
        return secrets_in("password", password);
    }
    if let Some(secrets) = secrets_after_scheme(content, kind) {
        return secrets;
    }
    let mut secrets = labelled_secrets(content, kind);
    if is_credential(kind, content) && (secrets.is_empty() || kind != SecretNameKind::Neutral) {
        secrets.push(DetectedSecret::Credential(content.to_owned()));
    }
    // A list of keys, or a command line for a shell.
    let words: Vec<&str> = content.split([' ', ',', '\n']).map(unquoted).collect();
    if words.len() > 1 {
        secrets.extend(secrets_among(words.iter().copied().filter(|word| !word.is_empty())));
    }
    secrets
}

fn is_credential(kind: SecretNameKind, content: &str) -> bool {
    match kind {
        _ if has_vendor_prefix(content) => true,
        _ if is_path(content) || is_common_setting(content) => false,
        SecretNameKind::Secret => true,
        SecretNameKind::Key => !is_simple_name(content) || content.contains(['-', '_', '.']),
        SecretNameKind::Ambiguous => !is_simple_name(content) && !content.contains(' '),
        SecretNameKind::Neutral => is_random(content),
        SecretNameKind::Setting => false,
    }
}

/// The secrets among a program's arguments, where a flag names the value after it.
pub(crate) fn secrets_among<'a>(args: impl Iterator<Item = &'a str>) -> Vec<DetectedSecret> {
    let (mut secrets, mut before) = (Vec::new(), "");
    for arg in args {
        let is_value = before.starts_with('-') && !before.contains('=') && !arg.starts_with("--");
        let (name, content) = match arg.split_once('=').filter(|_| arg.starts_with('-')) {
            Some(flag_and_value) => flag_and_value,
            None if is_value || before.eq_ignore_ascii_case("bearer") => (before, arg),
            None => ("", arg),
        };
        secrets.extend(secrets_in(name, content));
        before = arg;
    }
    secrets
}

/// A password, a token in place of the user or in the path, and the secrets in the query.
pub(crate) fn url_secrets(url: &Url) -> Vec<DetectedSecret> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut secrets = Vec::new();
    let password = url.password().map(decoded).filter(|password| !is_common_setting(password));
    // A password that repeats the user's or the database's name would blank that name in results.
    let is_a_name =
        |word: &str| word == url.username() || url.path().split('/').any(|it| it == word);
    secrets.extend(password.map(|password| match is_a_name(&password) {
        true => DetectedSecret::Possible(password),
        false => DetectedSecret::Credential(password),
    }));
    let parts = url.path().split('/').chain([url.username()]).map(decoded);
    let tokens = parts.filter(|part| has_vendor_prefix(part) || is_random(part));
    secrets.extend(tokens.map(DetectedSecret::Credential));
    for (name, value) in url.query_pairs() {
        secrets.extend(secrets_in_likely_place(&name, &value));
        // A form reads `+` as a space, and a server that takes base64 may not.
        if value.contains(' ') {
            secrets.extend(secrets_in(&name, &value.replace(' ', "+")));
        }
    }
    secrets
}

fn secrets_in_json(name: &str, json: &Value) -> Vec<DetectedSecret> {
    match json {
        Value::String(text) => secrets_in(name, text),
        Value::Array(items) => items.iter().flat_map(|item| secrets_in_json(name, item)).collect(),
        Value::Object(members) => {
            members.iter().flat_map(|(name, member)| secrets_in_json(name, member)).collect()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => Vec::new(),
    }
}

/// The token of `Bearer TOKEN`, which an upstream may repeat without its scheme.
fn secrets_after_scheme(content: &str, kind: SecretNameKind) -> Option<Vec<DetectedSecret>> {
    let (scheme, token) = content.split_once(' ')?;
    let (scheme, token) = (scheme.to_ascii_lowercase(), token.trim());
    // `PLAN=basic monthly` is a setting.
    let is_meant = kind == SecretNameKind::Secret || scheme == "bearer" || !is_simple_name(token);
    if !SCHEMES.contains(&scheme.as_str()) || token.contains(' ') || !is_meant {
        return None;
    }
    let mut secrets = labelled_secrets(token, kind);
    secrets.push(DetectedSecret::Credential(token.to_owned()));
    let login = BASE64_STANDARD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    if let Some((user, password)) = login.as_deref().and_then(|login| login.split_once(':')) {
        secrets.extend(secrets_in("", user));
        secrets.extend(secrets_in("password", password));
    }
    Some(secrets)
}

/// The secrets in `Name: value`, in `user:password`, and in the `name=value` pairs of a cookie or
/// a connection string.
fn labelled_secrets(content: &str, outer: SecretNameKind) -> Vec<DetectedSecret> {
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
    };
    let mut secrets = Vec::new();
    for part in content.split([';', '&', '\n']) {
        let Some((label, value)) = part.split_once(['=', ':']) else { continue };
        // In `host=db password=x` each word is a pair, and is judged as an argument is.
        let first =
            value.split_once(' ').filter(|(_, rest)| rest.trim_end_matches('=').contains('='));
        let (label, value) = (label.trim(), unquoted(first.map_or(value, |(first, _)| first)));
        // Base64 ends in `=` too.
        if !is_label(label) || value.trim_matches('=').is_empty() {
            continue;
        }
        let is_part_of_secret = matches!(
            outer,
            SecretNameKind::Secret | SecretNameKind::Key | SecretNameKind::Ambiguous
        ) && SecretNameKind::of(label) == SecretNameKind::Neutral;
        secrets.extend(secrets_in(if is_part_of_secret { "credential" } else { label }, value));
    }
    secrets
}

/// The password in an address that is no URL: one with several hosts, as MongoDB has it, or Go's
/// `user:password@tcp(host)/db`.
fn password_before_host(content: &str) -> Option<&str> {
    let (login, host) = content.rsplit_once('@').filter(|_| !content.contains(' '))?;
    let login = match login.split_once("://") {
        Some((_, login)) => login,
        None => host.starts_with("tcp(").then_some(login)?,
    };
    Some(login.split_once(':')?.1)
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_found_by_name_or_form() {
        let cases = [
            ("DB_PASSWORD", "swordfish", "swordfish"),
            ("PGPASSWORD", "12345678", "12345678"),
            ("apiKey", "abc-def-ghi", "abc-def-ghi"),
            ("X-Auth", "hunter2pass", "hunter2pass"),
            (
                "AWS_SECRET_ACCESS_KEY",
                "/alrXUtnFEMI/K7MDENG/bPxRfiCY",
                "/alrXUtnFEMI/K7MDENG/bPxRfiCY",
            ),
            ("ANY", "ghp_abcdefghijklmnop", "ghp_abcdefghijklmnop"),
            ("ANY", "9f8e7d6c5b4a39281706f5e4d3c2b1a0", "9f8e7d6c5b4a39281706f5e4d3c2b1a0"),
            ("DATABASE_URL", "postgres://app:p%40ssw0rd@db/orders", "p@ssw0rd"),
            (
                "HOOK",
                "https://hooks.example/T01/x7Kq9Zp2Lm4Vn8Rt5Wy1Bc3D",
                "x7Kq9Zp2Lm4Vn8Rt5Wy1Bc3D",
            ),
            ("DB", "Server=db;Database=orders;Password=swordfish", "swordfish"),
            ("DB", "host=db password=swordfish dbname=orders", "swordfish"),
            ("DB", "app:swordfish@tcp(db:3306)/orders", "swordfish"),
            ("DB", "jdbc:postgresql://db/orders?password=swordfish", "swordfish"),
            ("HEADERS", r#"{"Authorization":"Bearer abcdefgh","X-Env":"production"}"#, "abcdefgh"),
            ("--header", "Authorization: Bearer abcdefgh", "abcdefgh"),
            ("--header", "Authorization: Basic YXBwOnN3b3JkZmlzaA==", "swordfish"),
            ("Authorization", "Basic YXBwOnN3b3JkZmlzaA==", "swordfish"),
            ("Cookie", "theme=midnight; sid=a1b2c3d4", "a1b2c3d4"),
            ("PASSWORD_DATABASE", "Tr0ub4dor&3xyz", "Tr0ub4dor&3xyz"),
            ("PASSWORD", "/Summer24/x!", "/Summer24/x!"),
            ("-c", "exec server --token 'abcdefgh'", "abcdefgh"),
        ];
        for (name, content, expected) in cases {
            let found = secrets_in(name, content);
            assert!(
                found.contains(&DetectedSecret::Credential(expected.into())),
                "{content}: {found:?}"
            );
            let is_setting = |text| ["production", "orders", "midnight"].contains(&text);
            assert!(!found.iter().any(|secret| is_setting(secret.text())), "{content}: {found:?}");
        }
    }

    #[test]
    fn plain_settings_are_no_secrets_even_in_a_likely_place() {
        let cases = [
            ("X-Env", "production"),
            ("AWS_REGION", "ap-southeast-2"),
            ("KEY_FILE", "/etc/x/k3y.pem"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/tmp/run-Ab3dE9/account.json"),
            ("PRIVATE_KEY", "certs/client.pem"),
            ("AUTH_MODE", "client_credentials"),
            ("AUTH", "kerberos"),
            ("REQUIRE_TOKEN", "always"),
            ("MAX_TOKENS", "1000000"),
            ("TOKEN_URL", "https://login.example/oauth2/token"),
            ("SORT_KEY", "created_at"),
            ("PROJECT_KEY", "PLATFORM"),
            ("GIT_AUTHOR_NAME", "Ada Lovelace"),
            ("KEYCLOAK_REALM", "employees"),
            ("POSTGRES_PASSWORD", "postgres"),
            ("MODEL", "claude-3-5-sonnet-20241022"),
            ("ANY", "Qwen/Qwen2.5-Coder-32B-Instruct"),
            ("ANY", "en_US.UTF-8"),
            ("OPENAI_API_KEY", "ollama"),
            ("X-Api-Version", "2022-11-28"),
            ("User-Agent", "MyCompanyAgent/1.2"),
        ];
        for (name, content) in cases {
            assert_eq!(secrets_in_likely_place(name, content), [], "{name}");
        }
        assert_eq!(secrets_in("TENANT_ID", "3f2b8c1e-9a4d-4e6f-b7a2-5c1d0e9f8a7b"), []);
        assert_eq!(secrets_in("GIT_REF", "9f8e7d6c5b4a39281706f5e4d3c2b1a09f8e7d6c"), []);
        let repeated = secrets_in("DATABASE_URL", "postgres://orders:orders@db/orders");
        assert_eq!(repeated, [DetectedSecret::Possible("orders".into())]);
    }
}
