//! Upstreams: their failures, child processes, credentials, and the cache, retries and fallbacks.

mod accounts;
mod children;
mod overrides;
mod resilience;
mod rest_api;
mod sessions;
mod supervision;
mod user_secrets;
