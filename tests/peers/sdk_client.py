"""Lists and calls tools with the official Python SDK, and prints what it saw as JSON.

Usage: sdk_client.py URL legacy|modern '[{"name": ..., "arguments": ...}, ...]'
"""

import asyncio
import json
import sys

from mcp import Client, types


async def sample(_context, _params):
    content = types.TextContent(type="text", text="sampled by the client")
    return types.CreateMessageResult(role="assistant", model="test", content=content)


async def elicit(_context, _params):
    return types.ElicitResult(action="accept", content={"name": "Ada"})


async def list_roots(_context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///client/root")])


async def call(client, name, arguments):
    progress = []

    async def on_progress(value, _total, _message):
        progress.append(value)

    result = await client.call_tool(name, arguments, progress_callback=on_progress)
    return {"result": result.model_dump(mode="json", by_alias=True), "progress": progress}


async def main(url, era, calls):
    async with Client(
        url,
        mode="auto" if era == "modern" else "legacy",
        sampling_callback=sample,
        elicitation_callback=elicit,
        list_roots_callback=list_roots,
    ) as client:
        listed = await client.list_tools()
        report = {
            "revision": client.protocol_version,
            "tools": [tool.name for tool in listed.tools],
            "outcomes": [await call(client, **params) for params in json.loads(calls)],
        }
    print(json.dumps(report))


asyncio.run(main(*sys.argv[1:]))
