//! The figures that the proxy is judged by, and their targets.

use std::fmt;

use crate::catalog::Catalog;
use crate::contender::Contender::{Nginx, Proxy};
use crate::rounds::{Sample, Samples};
use crate::spread::Spread;
use crate::workload::Workload;

/// A larger catalog should add nothing to a call. The tenth is an allowance for noise.
const CATALOG_GROWTH: Target = Target::AtMost(1.1);

/// A JWT is verified once, so a call with one should cost little more than with an API key.
const JWT_COST: Target = Target::AtMost(1.1);

const IDLE_MEGABYTES: Target = Target::Under(20.0);

/// The proxy's CPU time as a multiple of nginx's.
fn cpu_target(workload: Workload) -> Option<Target> {
    match workload {
        Workload::CallAmongOne | Workload::CallAmongThousand => Some(Target::AtMost(2.0)),
        Workload::List => Some(Target::AtMost(1.0)),
        Workload::CallJwt | Workload::CallTls | Workload::Text | Workload::Rows => None,
    }
}

/// A limit on the median of a figure.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtMost(f64),
    Under(f64),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AtMost(limit) => write!(f, "at most {limit}"),
            Self::Under(limit) => write!(f, "under {limit}"),
        }
    }
}

/// Something measured about the proxy, over all rounds.
pub(crate) struct Figure {
    pub(crate) label: String,
    pub(crate) value: Spread,
    pub(crate) target: Option<Target>,
}

impl Figure {
    pub(crate) fn is_missed(&self) -> bool {
        match self.target {
            Some(Target::AtMost(limit)) => self.value.median > limit,
            Some(Target::Under(limit)) => self.value.median >= limit,
            None => false,
        }
    }
}

/// Every figure that these samples are enough for.
pub(crate) fn figures(samples: &Samples) -> Vec<Figure> {
    let workloads = samples.keys().filter(|(_, contender)| *contender == Proxy);
    workloads
        .filter_map(|&(workload, _)| beside_nginx(samples, workload))
        .chain(catalog_growth(samples))
        .chain(jwt_cost(samples))
        .chain(idle_memory(samples))
        .collect()
}

fn beside_nginx(samples: &Samples, workload: Workload) -> Option<Figure> {
    Some(Figure {
        label: format!("{}, × nginx", workload.label()),
        value: cpu_multiple(samples.get(&(workload, Proxy))?, samples.get(&(workload, Nginx))?)?,
        target: cpu_target(workload),
    })
}

fn catalog_growth(samples: &Samples) -> Option<Figure> {
    let thousand = samples.get(&(Workload::CallAmongThousand, Proxy))?;
    let one = samples.get(&(Workload::CallAmongOne, Proxy))?;
    Some(Figure {
        label: "Small call, 1,000 tools, × 1 tool".to_owned(),
        value: cpu_multiple(thousand, one)?,
        target: Some(CATALOG_GROWTH),
    })
}

fn jwt_cost(samples: &Samples) -> Option<Figure> {
    let jwt = samples.get(&(Workload::CallJwt, Proxy))?;
    let key = samples.get(&(Workload::CallAmongThousand, Proxy))?;
    Some(Figure {
        label: "Small call with a JWT, × API key".to_owned(),
        value: cpu_multiple(jwt, key)?,
        target: Some(JWT_COST),
    })
}

fn idle_memory(samples: &Samples) -> Option<Figure> {
    let starts = samples
        .iter()
        .filter(|((workload, contender), _)| {
            *contender == Proxy && workload.catalog() == Catalog::Thousand
        })
        .flat_map(|(_, rounds)| rounds);
    Some(Figure {
        label: "Idle memory, 1,000 tools, MB".to_owned(),
        value: Spread::of(starts.map(|sample| sample.idle_megabytes))?,
        target: Some(IDLE_MEGABYTES),
    })
}

/// Divides within each round, where the machine was in much the same state for both.
fn cpu_multiple(measured: &[Sample], baseline: &[Sample]) -> Option<Spread> {
    let rounds = measured.iter().zip(baseline);
    Spread::of(rounds.map(|(a, b)| a.cpu_micros_per_request / b.cpu_micros_per_request))
}
