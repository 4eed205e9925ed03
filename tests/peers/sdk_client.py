"""Lists and calls tools with the official Python SDK, and prints what it saw as JSON.

Usage: sdk_client.py SERVER legacy|modern '[{"name": ..., "arguments": ...}, ...]' [all-lists]

SERVER is a URL, which is for HTTP+SSE if it ends in /sse, or '{"command": ..., "args": [...]}'.
The variable KEY may hold a bearer token for Streamable HTTP.
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client


def complete(params):
    """With tools, it uses the first one, and then repeats that tool's result."""
    last = params.messages[-1].content_as_list[0]
    if last.type == "tool_result":
        return last.content[0]
    if params.tools:
        return [types.ToolUseContent(id="1", name=params.tools[0].name, input={"city": "Oslo"})]
    return types.TextContent(type="text", text="sampled by the client")


async def sample(_context, params):
    result = types.CreateMessageResultWithTools if params.tools else types.CreateMessageResult
    return result(role="assistant", model="test", content=complete(params))


async def elicit(_context, params):
    content = None if params.mode == "url" else {"name": "Ada"}
    return types.ElicitResult(action="accept", content=content)


async def list_roots(_context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///client/root")])


async def call(client, name, arguments):
    progress = []

    async def on_progress(value, _total, _message):
        progress.append(value)

    result = await client.call_tool(name, arguments, progress_callback=on_progress)
    return {"result": result.model_dump(mode="json", by_alias=True), "progress": progress}


def transport_to(server):
    if server.startswith("{"):
        return StdioServerParameters(**json.loads(server))
    if key := os.environ.get("KEY"):
        http = httpx2.AsyncClient(headers={"authorization": f"Bearer {key}"}, timeout=60)
        return streamable_http_client(server, http_client=http)
    return sse_client(server) if server.endswith("/sse") else server


async def list_others(client):
    lists = {
        "prompts": (await client.list_prompts()).prompts,
        "resources": (await client.list_resources()).resources,
        "resourceTemplates": (await client.list_resource_templates()).resource_templates,
    }
    return {kind: [item.name for item in items] for kind, items in lists.items()}


async def main(server, era, calls, all_lists=None):
    async with Client(
        transport_to(server),
        mode="auto" if era == "modern" else "legacy",
        sampling_callback=sample,
        sampling_capabilities=types.SamplingCapability(tools=types.SamplingToolsCapability()),
        elicitation_callback=elicit,
        list_roots_callback=list_roots,
    ) as client:
        listed = await client.list_tools()
        report = {
            "revision": client.protocol_version,
            "tools": [tool.name for tool in listed.tools],
            "outcomes": [await call(client, **params) for params in json.loads(calls)],
        }
        if all_lists:
            report |= await list_others(client)
    print(json.dumps(report))


asyncio.run(main(*sys.argv[1:]))
