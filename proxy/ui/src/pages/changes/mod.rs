//! The admin page of the definitions and instructions that differ from the lock file.

mod diff;
mod pin_command;

use askama::Template;
use wyegate_gateway::overview::{DefinitionChange, LockFileComparison};
use wyegate_store::HashedStoreKey;

use self::diff::{DiffBlock, diff_blocks};
use self::pin_command::pin_command;
use crate::html::error::PageResult;
use crate::html::layout::PageLayout;
use crate::html::render::{self, excerpt};
use crate::pagination::Pagination;
use crate::request::WebPageRequest;

/// How much of each difference the list shows. The rest is on the change's own page.
const BLOCKS_IN_LIST: usize = 2;

#[derive(Template)]
#[template(path = "changes.html")]
struct DefinitionChangesPage<'a> {
    layout: &'a PageLayout,
    is_pinning: bool,
    /// Whether the page is about one change.
    is_single: bool,
    /// `None` if there is no lock file to compare with.
    report: Option<ChangesReport>,
    /// The command that approves all that the tenant's upstreams have.
    tenant_command: String,
    pagination: Pagination,
}

struct ChangesReport {
    cards: Vec<DefinitionDiffCard>,
    /// The number of changes, or on one change's page that of its blocks.
    total: usize,
    /// Each upstream that may have more changes, with the reason.
    unchecked: Vec<(String, String)>,
    oldest_check: Option<String>,
}

struct DefinitionDiffCard {
    /// Names the change in the URL of its own page.
    id: String,
    name: String,
    /// `new`, `removed` or `changed`.
    kind: &'static str,
    blocks: Vec<DiffBlock>,
    /// The number of blocks in the whole difference.
    block_count: usize,
    /// `None` if no command line can hold the name.
    command: Option<String>,
    needs_token: bool,
    /// Whether another change has the same name, so that the command approves both.
    has_namesake: bool,
}

pub(crate) async fn show(request: &WebPageRequest<'_>) -> PageResult {
    let admin = request.admin()?;
    admin.load_own_accounts().await;
    let (skip, chosen) = (Pagination::skip(request), request.param("change"));
    let (id, user) = (chosen.to_owned(), request.context.user().clone());
    let report = request.admin_report(move |admin| {
        let comparison = admin.compare_with_lock_file()?;
        Some(ChangesReport::new(comparison, [user.tenant(), user.subject()], &id, skip))
    });
    let report = report.await?;
    let mut pagination =
        Pagination::new(request, "changes", report.as_ref().map_or(0, |report| report.total));
    let url = |page: usize| {
        request.layout.url("changes", &[("change", chosen), ("page", &page.to_string())])
    };
    pagination.previous = pagination.previous.map(|_| url(pagination.number - 1));
    pagination.next = pagination.next.map(|_| url(pagination.number + 1));
    Ok(render::page(&DefinitionChangesPage {
        layout: request.layout,
        is_pinning: admin.is_pinning(),
        is_single: !chosen.is_empty(),
        report,
        tenant_command: pin_command(admin.tenant().name(), None, None).unwrap_or_default(),
        pagination,
    }))
}

impl ChangesReport {
    /// One page of the changes, or of the change whose id is `chosen`. `admin` is a tenant and a user.
    fn new(comparison: LockFileComparison, admin: [&str; 2], chosen: &str, skip: usize) -> Self {
        let LockFileComparison { changes, unchecked, oldest_check } = comparison;
        let card = |change, skip, count| {
            let mut card = DefinitionDiffCard::new(change, &changes, admin);
            card.blocks = card.blocks.into_iter().skip(skip).take(count).collect();
            card
        };
        let (total, cards) = if chosen.is_empty() {
            let on_page = changes.iter().skip(skip).take(Pagination::SIZE);
            (changes.len(), on_page.map(|change| card(change, 0, BLOCKS_IN_LIST)).collect())
        } else {
            let found = changes.iter().find(|change| change_id(change) == chosen);
            let found = found.map(|change| card(change, skip, Pagination::SIZE));
            (found.as_ref().map_or(0, |card| card.block_count), Vec::from_iter(found))
        };
        Self {
            cards,
            total,
            unchecked: unchecked
                .into_iter()
                .map(|(name, why)| (name, excerpt(&why, 500)))
                .collect(),
            oldest_check: oldest_check.map(|it| humantime::format_rfc3339_seconds(it).to_string()),
        }
    }
}

impl DefinitionDiffCard {
    fn new(change: &DefinitionChange, all: &[DefinitionChange], [tenant, user]: [&str; 2]) -> Self {
        let DefinitionChange { label, kind, is_personal, needs_account, before, after } = change;
        let blocks = after.as_ref().map(|after| diff_blocks(before.as_ref(), after));
        let blocks = blocks.unwrap_or_default();
        let account = needs_account.then_some(user);
        Self {
            id: change_id(change),
            name: excerpt(label, 200),
            kind: match (before, after) {
                (None, _) => "new",
                (_, None) => "removed",
                _ => "changed",
            },
            block_count: blocks.len(),
            blocks,
            command: pin_command(tenant, account, Some(label)),
            needs_token: *is_personal && account.is_none(),
            has_namesake: all.iter().any(|other| other.label == *label && other.kind != *kind),
        }
    }
}

fn change_id(change: &DefinitionChange) -> String {
    HashedStoreKey::of([change.kind.plural(), &change.label]).to_string()
}
