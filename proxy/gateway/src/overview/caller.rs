//! Shows a caller their own endpoints, accounts and limits.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::future::join_all;
use wyegate_policy::{LimitCounterGranularity, LimitMeasure, PolicyTarget, RateOrConcurrencyLimit};
use wyegate_store::{HashedStoreKey, TokenBucketLevel};
use wyegate_wire::ListKind;

use crate::accounts::invitation::AccountInvitation;
use crate::accounts::secrets::AccountChangeError;
use crate::accounts::{account_upstream, forget_account};
use crate::namespace::NamespaceView;
use crate::namespace::wait::settled_view;
use crate::request::context::RequestContext;
use crate::request::refusal::Refusal;

/// How many counters are shown. Each takes a request to Redis.
const MAX_SHOWN_COUNTERS: usize = 200;

/// An upstream at which the caller can have an account, and whether they do.
pub struct AccountStatus {
    /// The upstream's name.
    pub upstream: String,
    /// The upstream's host, unless it is a program.
    pub host: Option<String>,
    /// Whether the caller has connected an account, or has stored a secret.
    pub is_connected: bool,
    /// How the caller gives the proxy their account.
    pub setup: AccountSetup,
}

/// How a caller gives the proxy their account at an upstream.
pub enum AccountSetup {
    /// They sign in at the upstream's authorization server.
    OAuth {
        /// The link that connects an account, unless the caller's credential cannot.
        link: Option<String>,
    },
    /// They enter a secret.
    Secret {
        /// The operator's words about the secret.
        help: Option<String>,
        /// False for a delegate's own key, which stands for many people.
        can_store: bool,
    },
}

/// One counter that the caller's calls count on.
pub struct LimitCounterUsage {
    /// The name of the counter's limit.
    pub name: String,
    /// Who shares the counter, in words.
    pub shared_by: String,
    /// What the limit admits.
    pub measure: LimitMeasure,
    /// What is left now, if the limit is a rate and that can be found out.
    pub level: Option<TokenBucketLevel>,
    /// Which of the caller's calls count on the counter.
    pub covers: LimitCoverage,
    /// How long a call may wait for its turn.
    pub max_wait: Duration,
}

/// The calls that count on a counter. It names only what the caller can see.
pub enum LimitCoverage {
    /// All calls.
    Everything,
    /// The calls to these upstreams.
    Upstreams(Vec<String>),
    /// The calls of these tools, by their published names.
    Tools(Vec<String>),
}

/// A counter that the caller's calls count on, before the store has been asked about it.
struct VisibleCounter {
    /// The index of the counter's limit.
    limit: usize,
    key: HashedStoreKey,
    shared_by: String,
    covers: LimitCoverage,
}

/// The counters that a caller's calls count on, up to a maximum.
pub struct CallerLimitUsage {
    /// The counters, in the order of the limits.
    pub shown: Vec<LimitCounterUsage>,
    /// How many more there are.
    pub left_out: usize,
}

/// The names under `/mcp/` that exist for the caller.
pub(crate) fn visible_endpoint_names(context: &RequestContext) -> Vec<&str> {
    let mut names: Vec<_> = context.tenant.named.keys().map(String::as_str).collect();
    names.retain(|name| {
        RequestContext::new(&context.tenant, context.identity.clone(), Some(name)).is_some()
    });
    names.sort_unstable();
    names
}

/// The caller's upstreams whose list of tools has not been loaded.
pub(crate) async fn upstreams_without_tool_list(context: &RequestContext) -> Vec<String> {
    let view = settled_view(context).await;
    let loaded = view.sections().filter(|section| section.catalog.is_loaded(ListKind::Tools));
    let loaded: HashSet<_> = loaded.map(|section| &section.upstream.settings().name).collect();
    let names = context.upstreams().map(|upstream| &upstream.settings().name);
    names.filter(|name| !loaded.contains(name)).cloned().collect()
}

/// The upstreams at which the caller can have an account.
pub(crate) async fn account_statuses(
    context: &RequestContext,
) -> Result<Vec<AccountStatus>, Refusal> {
    let mut statuses = Vec::new();
    for upstream in context.upstreams().collect::<Vec<_>>() {
        let Some(accounts) = upstream.personal_accounts() else { continue };
        let (settings, invitation) =
            (upstream.settings(), AccountInvitation::of(context, upstream).ok());
        statuses.push(AccountStatus {
            upstream: settings.name.clone(),
            host: settings.remote().and_then(|remote| remote.url.host_str()).map(str::to_owned),
            is_connected: accounts.has_account(context.user()).await?,
            setup: match settings.user_secret() {
                Some(secret) => AccountSetup::Secret {
                    help: secret.help.clone(),
                    can_store: invitation.is_some(),
                },
                None => AccountSetup::OAuth { link: invitation.map(|it| it.url) },
            },
        });
    }
    Ok(statuses)
}

/// Forgets the caller's account or secret at the upstream with this name.
pub(crate) async fn disconnect_by_name(
    context: &RequestContext,
    name: &str,
) -> Result<(), AccountChangeError> {
    Ok(forget_account(context, account_upstream(context, name)?).await?)
}

/// The counters that something which the caller can see counts on.
pub(crate) async fn caller_limit_usage(context: &RequestContext) -> CallerLimitUsage {
    let view = settled_view(context).await;
    let (counters, left_out) = context.run_report(move |it| visible_counters(it, &view)).await;
    let asked: Vec<_> = counters.into_iter().map(|it| counter_usage(context, it)).collect();
    CallerLimitUsage { shown: join_all(asked).await, left_out }
}

async fn counter_usage(context: &RequestContext, counter: VisibleCounter) -> LimitCounterUsage {
    let limit = &context.tenant.limits[counter.limit];
    let level = match limit.measure {
        LimitMeasure::Calls(rate) | LimitMeasure::SamplingTokens(rate) => {
            context.store().limiter().remaining(context.tenant.name(), counter.key, rate).await
        }
        LimitMeasure::Concurrency(_) => None,
    };
    LimitCounterUsage {
        name: limit.name.clone(),
        shared_by: counter.shared_by,
        measure: limit.measure,
        level,
        covers: counter.covers,
        max_wait: limit.wait,
    }
}

/// The first of the caller's counters, and how many more there are.
fn visible_counters(
    context: &RequestContext,
    view: &NamespaceView,
) -> (Vec<VisibleCounter>, usize) {
    // Each use is an upstream's name, a target, and the name by which the caller knows the target.
    let names = context.upstreams().map(|upstream| upstream.settings().name.as_str());
    let mut uses: Vec<_> = names.map(|name| (name, PolicyTarget::Upstream, name)).collect();
    for section in view.sections() {
        for (published, entry) in section.list(ListKind::Tools) {
            let target = section.target(ListKind::Tools, &entry.upstream_name);
            if context.sees(&section.upstream, target) {
                uses.push((section.upstream.settings().name.as_str(), target, published.as_str()));
            }
        }
    }
    let (mut counters, mut total) = (Vec::new(), 0);
    for (index, limit) in context.tenant.limits.iter().enumerate() {
        let mut positions = HashMap::new();
        for &(upstream, target, name) in &uses {
            limit.for_each_counter(context.caller(), upstream, target, |[first, second]| {
                let position = positions.entry([first, second].join("/")).or_insert_with(|| {
                    (counters.len() < MAX_SHOWN_COUNTERS).then(|| {
                        counters.push(VisibleCounter {
                            limit: index,
                            key: context.tenant.counter_name(limit, [first, second]),
                            shared_by: sharers(limit.per, first, second),
                            covers: LimitCoverage::empty_for(limit),
                        });
                        counters.len() - 1
                    })
                });
                if let Some(position) = *position {
                    counters[position].covers.add(target, name);
                }
            });
        }
        total += positions.len();
    }
    (counters, total.saturating_sub(MAX_SHOWN_COUNTERS))
}

impl LimitCoverage {
    fn empty_for(limit: &RateOrConcurrencyLimit) -> Self {
        if limit.per == LimitCounterGranularity::Tool || limit.scope.tools.is_some() {
            Self::Tools(Vec::new())
        } else if limit.is_upstream_specific() {
            Self::Upstreams(Vec::new())
        } else {
            Self::Everything
        }
    }

    fn add(&mut self, target: PolicyTarget, name: &str) {
        if let (Self::Upstreams(names), PolicyTarget::Upstream)
        | (Self::Tools(names), PolicyTarget::Tool(_)) = (self, target)
        {
            names.push(name.to_owned());
        }
    }
}

fn sharers(per: LimitCounterGranularity, first: &str, second: &str) -> String {
    match per {
        LimitCounterGranularity::User => "Yours alone".into(),
        LimitCounterGranularity::Group if first.is_empty() => "Everyone without a group".into(),
        LimitCounterGranularity::Group => format!("The group {first}"),
        LimitCounterGranularity::Tenant => "Everyone".into(),
        LimitCounterGranularity::Upstream => format!("Everyone at {first}"),
        LimitCounterGranularity::Tool => format!("Everyone who calls {first}/{second}"),
    }
}
