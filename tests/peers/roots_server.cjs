// A legacy stdio server whose one tool asks for the client's roots on every call.
// server-everything cannot stand in: it asks once, after the handshake, and keeps that answer.
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");

const mcp = new McpServer({ name: "roots", version: "1.0.0" });

mcp.registerTool("list", { description: "Lists the client's roots" }, async () => {
  const { roots } = await mcp.server.listRoots();
  return { content: roots.map((root) => ({ type: "text", text: root.uri })) };
});

mcp.connect(new StdioServerTransport());
