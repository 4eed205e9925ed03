//! End-to-end tests of the real binary. They are one test binary, because each one costs a link.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "tests fail by panic")]
#![allow(unreachable_pub, reason = "a test binary exports nothing")]

mod access;
mod accounts;
mod audit;
mod bounds;
mod children;
mod commands;
mod config;
mod conformance;
mod deploy;
mod docs;
mod duplex;
mod fidelity;
mod fleet;
mod flow;
mod foreign;
mod fuzz;
mod input;
mod inspector;
mod keys;
mod limits;
mod load;
mod model;
mod model_tools;
mod namespace;
mod oauth;
mod pages;
mod pinning;
mod policy;
mod real_model;
mod real_oauth;
mod redis;
mod reload;
mod resilience;
mod revoke;
mod sdks;
mod search;
mod skills;
mod store;
mod stress;
mod supervision;
mod support;
mod tasks;
mod telemetry;
mod tls;
mod transport;
