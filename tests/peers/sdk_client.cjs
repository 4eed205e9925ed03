// Lists and calls tools with the official TypeScript SDK, and prints what it saw as JSON.
// Usage: sdk_client.cjs URL legacy|modern '[{"name": ..., "arguments": ...}, ...]'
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
