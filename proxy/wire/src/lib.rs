//! MCP messages as bytes: JSON-RPC, event streams and headers.
