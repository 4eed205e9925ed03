//! The figures that the proxy is judged by, and their targets.

use std::fmt;

use crate::catalog::Catalog;
use crate::contender::Contender::{Nginx, Proxy};
use crate::rounds::{Sample, Samples};
use crate::spread::Spread;
use crate::workload::Workload::{
    self, CallAmongOne, CallAmongThousand, CallAudit, CallCached, CallJwt, CallLimits, CallMetrics,
    CallPolicy, CallRedis,
};

/// A label, a workload, the workload that it is a multiple of, and the target for that.
const COMPARISONS: [(&str, Workload, Workload, Option<Target>); 8] = [
    // A larger catalog should add nothing to a call. The tenth is an allowance for noise.
    (
        "Small call, 1,000 tools, × 1 tool",
        CallAmongThousand,
        CallAmongOne,
        Some(Target::AtMost(1.1)),
    ),
    // A JWT is verified once, so a call with one should cost little more than with an API key.
    ("Small call with a JWT, × API key", CallJwt, CallAmongThousand, Some(Target::AtMost(1.1))),
    ("Small call with limits, × none", CallLimits, CallAmongThousand, None),
    ("Redis limits, × in-process limits", CallRedis, CallLimits, Some(Target::AtMost(1.3))),
    ("1,000 rules, × one rule", CallPolicy, CallAmongThousand, Some(Target::AtMost(1.1))),
    ("Small call with audit, × none", CallAudit, CallAmongThousand, None),
    ("Small call with metrics, × none", CallMetrics, CallAmongThousand, Some(Target::AtMost(1.05))),
    ("A cache hit, × a forwarded call", CallCached, CallAmongThousand, Some(Target::Under(1.0))),
];

const IDLE_MEGABYTES: Target = Target::Under(20.0);
const RELOAD_SECONDS: Target = Target::Under(1.0);
const PARKED_KILOBYTES: Target = Target::Under(64.0);

/// The proxy's CPU time as a multiple of nginx's.
fn cpu_target(workload: Workload) -> Option<Target> {
    match workload {
        CallAmongOne | CallAmongThousand => Some(Target::AtMost(2.0)),
        Workload::List => Some(Target::AtMost(1.0)),
        _ => None,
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
pub(crate) fn figures(samples: &Samples, parked_kilobytes: Option<f64>) -> Vec<Figure> {
    let workloads = samples.keys().filter(|(_, contender)| *contender == Proxy);
    workloads
        .filter_map(|&(workload, _)| beside_nginx(samples, workload))
        .chain(comparisons(samples))
        .chain(
            Spread::of(samples.values().flatten().filter_map(|sample| sample.reload_seconds)).map(
                |value| Figure {
                    label: "Reload of 1,000 rules, seconds".to_owned(),
                    value,
                    target: Some(RELOAD_SECONDS),
                },
            ),
        )
        .chain(idle_memory(samples))
        .chain(Spread::of(parked_kilobytes.into_iter()).map(|value| Figure {
            label: "A parked call, KB".to_owned(),
            value,
            target: Some(PARKED_KILOBYTES),
        }))
        .collect()
}

fn beside_nginx(samples: &Samples, workload: Workload) -> Option<Figure> {
    Some(Figure {
        label: format!("{}, × nginx", workload.label()),
        value: cpu_multiple(samples.get(&(workload, Proxy))?, samples.get(&(workload, Nginx))?)?,
        target: cpu_target(workload),
    })
}

fn comparisons(samples: &Samples) -> impl Iterator<Item = Figure> {
    COMPARISONS.into_iter().filter_map(|(label, measured, baseline, target)| {
        let value =
            cpu_multiple(samples.get(&(measured, Proxy))?, samples.get(&(baseline, Proxy))?)?;
        Some(Figure { label: label.to_owned(), value, target })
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
