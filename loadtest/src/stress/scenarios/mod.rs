//! Each fails on a wrong count, and leaves times and memory to its report.

mod clients;
mod descriptors;
mod fleet;
mod overload;
mod soak;
mod tenants;
mod upstreams;

use anyhow::Result;

use super::rig::Rig;
use super::{Report, Scenario};

pub(super) async fn play(scenario: Scenario, rig: &Rig, report: &mut Report) -> Result<()> {
    match scenario {
        Scenario::Overload => overload::play(rig, report).await,
        Scenario::Flood => tenants::flood(rig, report).await,
        Scenario::Hung => tenants::hung(rig, report).await,
        Scenario::Clients => clients::play(rig, report).await,
        Scenario::Upstreams => upstreams::play(rig, report).await,
        Scenario::Descriptors => descriptors::play(rig, report).await,
        Scenario::Fleet => fleet::play(rig, report).await,
        Scenario::Soak => soak::play(rig, report).await,
    }
}
