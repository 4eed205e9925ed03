// Lists and calls tools with the official TypeScript SDK, and prints what it saw as JSON.
// Usage: sdk_client.cjs SERVER legacy|modern '[{"name": ..., "arguments": ...}, ...]' [all-lists]
// SERVER is a URL, which is for HTTP+SSE if it ends in /sse, or '{"command": ..., "args": [...]}'.
// The variable KEY may hold a bearer token for Streamable HTTP.
const info = { name: "typescript-sdk", version: "1.0.0" };
const capabilities = { sampling: { tools: {} }, elicitation: { form: {}, url: {} }, roots: {} };

// With tools, it uses the first one, and then repeats that tool's result.
function complete({ messages, tools }) {
  const [last] = [messages.at(-1).content].flat();
  if (last.type === "tool_result") return last.content[0];
  if (tools) return [{ type: "tool_use", id: "1", name: tools[0].name, input: { city: "Oslo" } }];
  return { type: "text", text: "sampled by the client" };
}

const sample = ({ params }) => ({ role: "assistant", model: "test", content: complete(params) });
const elicit = ({ params }) =>
  params.mode === "url" ? { action: "accept" } : { action: "accept", content: { name: "Ada" } };
const listRoots = () => ({ roots: [{ uri: "file:///client/root" }] });

function transportTo(server, http, sse, stdio) {
  if (server.startsWith("{")) return new stdio.StdioClientTransport(JSON.parse(server));
  if (server.endsWith("/sse")) return new sse.SSEClientTransport(new URL(server));
  const headers = process.env.KEY ? { authorization: `Bearer ${process.env.KEY}` } : {};
  return new http.StreamableHTTPClientTransport(new URL(server), { requestInit: { headers } });
}

async function connectLegacy(server) {
  const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
  const http = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const sse = require("@modelcontextprotocol/sdk/client/sse.js");
  const stdio = require("@modelcontextprotocol/sdk/client/stdio.js");
  const types = require("@modelcontextprotocol/sdk/types.js");

  const client = new Client(info, { capabilities });
  client.setRequestHandler(types.CreateMessageRequestSchema, sample);
  client.setRequestHandler(types.ElicitRequestSchema, elicit);
  client.setRequestHandler(types.ListRootsRequestSchema, listRoots);
  const transport = transportTo(server, http, sse, stdio);
  // This client tells only its transport what it has agreed to.
  const tell = transport.setProtocolVersion?.bind(transport);
  let revision;
  transport.setProtocolVersion = (agreed) => {
    revision = agreed;
    tell?.(agreed);
  };
  await client.connect(transport);
  const call = (params, options) => client.callTool(params, undefined, options);
  return { client, call, revision };
}

async function connectModern(server) {
  const sdk = require("@modelcontextprotocol/client");
  const stdio = require("@modelcontextprotocol/client/stdio");

  const client = new sdk.Client(info, { capabilities, versionNegotiation: { mode: "auto" } });
  client.setRequestHandler("sampling/createMessage", sample);
  client.setRequestHandler("elicitation/create", elicit);
  client.setRequestHandler("roots/list", listRoots);
  await client.connect(transportTo(server, sdk, sdk, stdio));
  const call = (params, options) => client.callTool(params, options);
  return { client, call, revision: client.getNegotiatedProtocolVersion() };
}

const names = (items) => items.map((item) => item.name);

async function listOthers(client) {
  return {
    prompts: names((await client.listPrompts()).prompts),
    resources: names((await client.listResources()).resources),
    resourceTemplates: names((await client.listResourceTemplates()).resourceTemplates),
  };
}

async function main(server, era, calls, allLists) {
  const connect = era === "modern" ? connectModern : connectLegacy;
  const { client, call, revision } = await connect(server);
  const { tools } = await client.listTools();
  const others = allLists ? await listOthers(client) : {};
  const outcomes = [];
  for (const params of JSON.parse(calls)) {
    const progress = [];
    const result = await call(params, { onprogress: (update) => progress.push(update.progress) });
    outcomes.push({ result, progress });
  }
  await client.close();
  console.log(JSON.stringify({ revision, tools: names(tools), outcomes, ...others }));
}

main(...process.argv.slice(2));
