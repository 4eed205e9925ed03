// Lists and calls tools with the official TypeScript SDK, and prints what it saw as JSON.
// Usage: sdk_client.cjs URL legacy|modern '[{"name": ..., "arguments": ...}, ...]'
const info = { name: "typescript-sdk", version: "1.0.0" };
const capabilities = { sampling: {}, elicitation: {}, roots: {} };

const sample = () => ({
  role: "assistant",
  model: "test",
  content: { type: "text", text: "sampled by the client" },
});
const elicit = () => ({ action: "accept", content: { name: "Ada" } });
const listRoots = () => ({ roots: [{ uri: "file:///client/root" }] });

async function connectLegacy(url) {
  const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
  const http = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const types = require("@modelcontextprotocol/sdk/types.js");

  const client = new Client(info, { capabilities });
  client.setRequestHandler(types.CreateMessageRequestSchema, sample);
  client.setRequestHandler(types.ElicitRequestSchema, elicit);
  client.setRequestHandler(types.ListRootsRequestSchema, listRoots);
  const transport = new http.StreamableHTTPClientTransport(url);
  await client.connect(transport);
  const call = (params, options) => client.callTool(params, undefined, options);
  return { client, call, revision: transport.protocolVersion };
}

async function connectModern(url) {
  const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");

  const client = new Client(info, { capabilities, versionNegotiation: { mode: "auto" } });
  client.setRequestHandler("sampling/createMessage", sample);
  client.setRequestHandler("elicitation/create", elicit);
  client.setRequestHandler("roots/list", listRoots);
  await client.connect(new StreamableHTTPClientTransport(url));
  const call = (params, options) => client.callTool(params, options);
  return { client, call, revision: client.getNegotiatedProtocolVersion() };
}

async function main(url, era, calls) {
  const connect = era === "modern" ? connectModern : connectLegacy;
  const { client, call, revision } = await connect(new URL(url));
  const { tools } = await client.listTools();
  const outcomes = [];
  for (const params of JSON.parse(calls)) {
    const progress = [];
    const result = await call(params, { onprogress: (update) => progress.push(update.progress) });
    outcomes.push({ result, progress });
  }
  await client.close();
  console.log(JSON.stringify({ revision, tools: tools.map((tool) => tool.name), outcomes }));
}

main(...process.argv.slice(2));
