//! An upstream's `cache`, `repeatable`, `retry` and `breaker`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use wyegate_policy::Globs;

use crate::access::rule::{List, globs};
use crate::file::{self, Value};
use crate::reader::{Checked, Reader};
use crate::spanned::Spanned;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CacheFile {
    tools: List,
    ttl: Option<Value>,
    shared: Option<Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RetryFile {
    attempts: Option<Value>,
    max_wait: Option<Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BreakerFile {
    enabled: Option<Value>,
    failures: Option<Value>,
    cooldown: Option<Value>,
}

/// How the proxy rides out one upstream's limits and failures.
pub struct Resilience {
    cache: Vec<CacheRule>,
    /// The tools that may run twice for one call.
    pub repeatable: Globs,
    /// How often a call may be sent, the first time included.
    pub attempts: usize,
    /// The longest that a call is held back before one of those.
    pub max_wait: Duration,
    /// `None` if it has none.
    pub breaker: Option<Breaker>,
}

/// One entry of `cache`.
pub struct CacheRule {
    tools: Globs,
    /// How long a result is kept.
    pub ttl: Duration,
    /// Whether one user's result is another's too.
    pub is_shared: bool,
}

/// The `breaker` section.
#[derive(Clone, Copy)]
pub struct Breaker {
    /// So many in a row open it.
    pub failures: usize,
    /// Time between the calls that it then lets through.
    pub cooldown: Duration,
}

impl Resilience {
    pub(crate) fn read(file: &file::Upstream, reader: &Reader) -> Checked<Self> {
        Ok(Self {
            cache: file
                .cache
                .iter()
                .map(|entry| CacheRule::read(entry, reader))
                .collect::<Checked<_>>()?,
            repeatable: globs(&file.repeatable, reader)?.unwrap_or_default(),
            attempts: reader.count_within(&file.retry.attempts, 1, 10)?.unwrap_or(3),
            max_wait: reader
                .delay(&file.retry.max_wait, Duration::from_secs(600))?
                .unwrap_or(Duration::from_secs(10)),
            breaker: Breaker::read(file, reader)?,
        })
    }

    /// Where `cache` first says `shared: true`.
    pub(crate) fn shared_entry<'f>(&self, file: &'f file::Upstream) -> Option<&'f Value> {
        file.cache[self.cache.iter().position(|rule| rule.is_shared)?].value.shared.as_ref()
    }

    /// Every pattern of `cache` and `repeatable`.
    pub(crate) fn patterns(&self) -> impl Iterator<Item = &str> {
        let globs = self.cache.iter().map(|rule| &rule.tools).chain([&self.repeatable]);
        globs.flat_map(Globs::patterns).map(String::as_str)
    }

    /// The first entry that names a tool.
    pub fn cache_for(&self, tool: &str) -> Option<&CacheRule> {
        self.cache.get(self.cache_place(tool)?)
    }

    /// Where that entry stands in `cache`.
    pub(crate) fn cache_place(&self, tool: &str) -> Option<usize> {
        self.cache.iter().position(|rule| rule.tools.matches(tool))
    }
}

impl CacheRule {
    fn read(entry: &Spanned<CacheFile>, reader: &Reader) -> Checked<Self> {
        let file = &entry.value;
        let needed = globs(&file.tools, reader)?.zip(reader.duration(&file.ttl)?);
        let (tools, ttl) = needed
            .ok_or_else(|| reader.error(entry, "an entry of `cache` needs `tools` and `ttl`"))?;
        Ok(Self { tools, ttl, is_shared: reader.flag(&file.shared)?.unwrap_or(false) })
    }
}

impl Breaker {
    fn read(upstream: &file::Upstream, reader: &Reader) -> Checked<Option<Self>> {
        let BreakerFile { enabled, failures, cooldown } = &upstream.breaker;
        let (is_enabled, is_remote) =
            (reader.flag(enabled)? != Some(false), upstream.url.is_some());
        if let Some(value) = [enabled, failures, cooldown]
            .into_iter()
            .flatten()
            .next()
            .filter(|_| is_enabled && !is_remote)
        {
            return Err(reader.error(
                value,
                "`breaker` does nothing without `url`: each child backs off by itself",
            ));
        }
        let breaker = Self {
            failures: reader.count(failures)?.unwrap_or(5),
            cooldown: reader.duration(cooldown)?.unwrap_or(Duration::from_secs(5)),
        };
        Ok((is_enabled && is_remote).then_some(breaker))
    }
}
