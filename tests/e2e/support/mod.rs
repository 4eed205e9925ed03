//! What the tests are written with: the proxy, its clients and its upstreams.

mod balancer;
mod client;
mod fleet;
mod mock;
pub mod peers;
mod process;
mod proxy;
mod redis;
pub mod rpc;
pub mod sdk;
mod stdio_mock;
mod wait;

pub use balancer::Balancer;
pub use client::{Client, Reply, Request};
pub use fleet::Fleet;
pub use mock::{Answer, Mock, OpenStream, Received};
pub use process::{Finished, Process, is_running, output_of};
pub use proxy::{Proxy, Setup};
pub use redis::{RedisServer, own_address};
pub use rpc::Era;
pub use stdio_mock::StdioMock;
pub use wait::{eventually, within};
