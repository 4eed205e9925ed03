//! Tenants, and the rules that hold between them.

use std::collections::{HashMap, HashSet};

use wyegate_policy::Limit;

use crate::file::{self, File, Name};
use crate::reader::{Checked, Reader};
use crate::{Auth, Model, Naming, Transport, Upstream, front, limits};

/// The tenant whose keys stand at the top level.
const TOP_LEVEL: &str = "default";

/// One organisation's callers and upstreams.
pub struct Tenant {
    /// Its name in `/t/{tenant}`.
    pub name: String,
    /// The hosts at which `/mcp` is this tenant.
    pub hosts: Vec<String>,
    /// `None` if there is one anonymous user, who may use everything.
    pub auth: Option<Auth>,
    /// How its tools and prompts are named.
    pub naming: Naming,
    /// The models that its upstreams may fall back on.
    pub models: Vec<Model>,
    /// The enabled upstreams, in the order of the file.
    pub upstreams: Vec<Upstream>,
    /// What its callers may use up.
    pub limits: Vec<Limit>,
}

/// Reads the tenant at the top level, or those under `tenants`.
pub(crate) fn read_all(file: &mut File, reader: &Reader) -> Checked<Vec<Tenant>> {
    let top = file::Tenant {
        tls: None,
        hosts: std::mem::take(&mut file.hosts),
        auth: file.auth.take(),
        naming: file.naming.take(),
        models: std::mem::take(&mut file.models),
        upstreams: std::mem::take(&mut file.upstreams),
        limits: std::mem::take(&mut file.limits),
    };
    let commands_allowed =
        reader.flag(&file.allow_tenant_commands)?.unwrap_or(file.tenants.len() < 2);
    let has_client_ca = file.tls.as_ref().is_some_and(|tls| tls.value.client_ca.is_some());
    let mut rules = Shared { commands_allowed, has_client_ca, hosts: HashSet::new() };
    let Some((first, _)) = file.tenants.first() else {
        return Ok(vec![Tenant::read(TOP_LEVEL.to_owned(), &top, &mut rules, reader)?]);
    };
    if !top.hosts.is_empty()
        || top.auth.is_some()
        || top.naming.is_some()
        || !top.upstreams.is_empty()
    {
        let rule = "with `tenants`, put `upstreams`, `auth`, `naming` and `hosts` under a tenant";
        return Err(reader.error(&first.0, rule));
    }
    if let Some((Name(model), _)) = top.models.first() {
        return Err(reader.error(model, "with `tenants`, put `models` under a tenant"));
    }
    if let Some(limit) = top.limits.first() {
        return Err(reader.error(limit, "with `tenants`, put `limits` under a tenant"));
    }
    if file.tenants.values().any(|tenant| rules.has_auth(tenant))
        && let Some((Name(open), _)) =
            file.tenants.iter().find(|(_, tenant)| !rules.has_auth(tenant))
    {
        return Err(reader.error(open, "this tenant has no `auth`; if one tenant has it, all must"));
    }
    reader.ensure_distinct(&file.tenants)?;
    let read = |(name, tenant)| Tenant::read(reader.name(name)?, tenant, &mut rules, reader);
    file.tenants.iter().map(read).collect()
}

/// What one tenant's settings depend on in the others'.
struct Shared {
    commands_allowed: bool,
    /// At the top level.
    has_client_ca: bool,
    hosts: HashSet<String>,
}

impl Shared {
    fn has_auth(&self, tenant: &file::Tenant) -> bool {
        tenant.auth.is_some() || self.takes_certificates(tenant)
    }

    fn takes_certificates(&self, tenant: &file::Tenant) -> bool {
        self.has_client_ca || tenant.tls.as_ref().is_some_and(|tls| tls.value.client_ca.is_some())
    }

    fn read_auth(&self, tenant: &file::Tenant, reader: &Reader) -> Checked<Option<Auth>> {
        let Some(file) = &tenant.auth else {
            return Ok(self.takes_certificates(tenant).then(Auth::default));
        };
        let auth = Auth::read(&file.value, reader)?;
        if auth.api_keys.is_empty() && !auth.uses_oauth() && !self.takes_certificates(tenant) {
            return Err(
                reader.error(file, "`auth` lets nobody in; add `api_keys`, `issuers` or `login`")
            );
        }
        Ok(Some(auth))
    }
}

impl Tenant {
    fn read(
        name: String,
        file: &file::Tenant,
        shared: &mut Shared,
        reader: &Reader,
    ) -> Checked<Self> {
        let hosts = file.hosts.iter().map(|value| {
            let host = front::host(value, reader)?;
            if !shared.hosts.insert(host.clone()) {
                return Err(reader.error(value, "this host already belongs to a tenant"));
            }
            Ok(host)
        });
        let hosts = hosts.collect::<Checked<_>>()?;
        let auth = shared.read_auth(file, reader)?;
        let naming = match &file.naming {
            Some(naming) => Naming::read(&naming.value, reader)?,
            None => Naming::read(&file::Naming::default(), reader)?,
        };

        reader.ensure_distinct(&file.models)?;
        let models = file.models.iter().map(|(key, entry)| Model::read(key, entry, reader));
        let models: Vec<_> = models.collect::<Checked<_>>()?;

        reader.ensure_distinct(&file.upstreams)?;
        let mut upstreams = Vec::new();
        let mut prefixes = HashMap::new();
        for (key, entry) in file.upstreams.iter() {
            let Some(upstream) = Upstream::read(key, entry, auth.is_some(), &models, reader)?
            else {
                continue;
            };
            if matches!(upstream.transport, Transport::Program(_)) && !shared.commands_allowed {
                let rule = "a `command` runs as the proxy's own user, beside every tenant's children; \
                    set `allow_tenant_commands: true` to accept that";
                return Err(reader.error(entry.command.as_ref().unwrap_or(&key.0), rule));
            }
            let prefix = upstream.prefix.replace(['-', '.'], "_");
            if let Some(earlier) = prefixes.insert(prefix, &key.0.value) {
                let warning = format!(
                    "`{earlier}` has the same prefix; a name that both offer gets a hash here"
                );
                reader.warn(reader.error(&key.0, warning));
            }
            upstreams.push(upstream);
        }
        if upstreams.is_empty() {
            reader.warn(reader.file_error(format!("tenant `{name}` has no enabled upstream")));
        }
        let limits = limits::read(file, auth.is_some(), reader)?;
        Ok(Self { name, hosts, auth, naming, models, upstreams, limits })
    }
}
