//! Three replicas behave as one proxy.

mod children;
