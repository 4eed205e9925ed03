//! OAuth over TLS among real parties: oidc-provider, the official clients, Chromium and mcp-remote.

mod accounts;
mod app;
mod company;
mod consent;
mod first_call;
mod provider_tokens;
mod puppet;
mod refresh;
