//! The data behind the web pages: a caller's own accounts and limits, and an [`TenantAdminView`]'s view of
//! the whole tenant.

mod access;
pub(crate) mod caller;
mod changes;
mod explain;
mod files;
pub(crate) mod inventory;
mod locate;
mod person;

use crate::request::context::RequestContext;
use crate::tenant::Tenant;

pub use self::access::{
    AccessAudience, CallerAccess, ToolAccess, ToolAndState, ToolAudiences, ToolObstacle,
    UpstreamAccess,
};
pub use self::caller::{
    AccountSetup, AccountStatus, CallerLimitUsage, LimitCounterUsage, LimitCoverage,
};
pub use self::changes::{DefinitionChange, LockFileComparison, definition_diff};
pub use self::explain::{
    CallExplanation, CallToExplain, CheckResult, ExplainedCall, ExplainedCheck, ExplainedRule,
    ExplainedVerdict,
};
pub use self::person::{
    AuditedCaller, CallerToExplain, ExplainedCaller, GroupSource, NoExplanation,
    NoExplanationReason,
};
pub use crate::namespace::pinning::{definitions_to_pin, pinned_kinds};
pub use crate::tenant::restrictions::UnmatchedRestrictivePattern;

/// An admin's view of their whole tenant. Only [`RequestContext::as_admin`] makes one, so it is also proof
/// of the right.
///
/// Its methods go through all rules or tools, so call them in [`RequestContext::run_report`].
pub struct TenantAdminView<'a> {
    context: &'a RequestContext,
}

impl<'a> TenantAdminView<'a> {
    pub(crate) fn of(context: &'a RequestContext) -> Option<Self> {
        let authenticator = context.tenant.authenticator();
        (authenticator.is_anonymous() || authenticator.is_admin(context.caller()))
            .then_some(Self { context })
    }

    /// The admin's tenant.
    pub fn tenant(&self) -> &Tenant {
        &self.context.tenant
    }
}
