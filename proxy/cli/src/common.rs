//! The options of every command that reports on one tenant.

use clap::Args;

#[derive(Args)]
pub(crate) struct Common {
    /// The tenant, if there are several
    #[arg(long, value_name = "NAME")]
    pub(crate) tenant: Option<String>,
    /// Report as JSON
    #[arg(long)]
    pub(crate) json: bool,
}
