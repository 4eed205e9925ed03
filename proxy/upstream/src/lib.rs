//! Links to upstream MCP servers, and their supervision.
