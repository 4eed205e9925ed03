//! What the tests are written with: the proxy, its clients and its upstreams.

mod client;
mod mock;
pub mod peers;
mod process;
mod proxy;
pub mod rpc;
pub mod sdk;
mod stdio_mock;
mod wait;

pub use client::{Client, Reply, Request};
pub use mock::{Answer, Mock, OpenStream, Received};
pub use process::{Finished, Process, is_running};
pub use proxy::{Proxy, Setup};
pub use rpc::Era;
pub use stdio_mock::StdioMock;
pub use wait::{eventually, within};
