"""The load test's FastMCP proxy, at its fastest: fastmcp_proxy.py UPSTREAM_URL PORT."""

import asyncio
import sys

import uvicorn
from fastmcp import Client
from fastmcp.server import create_proxy


async def serve(upstream: str, port: int) -> None:
    # A client that is connected already is shared. Otherwise each request would connect anew.
    async with Client(upstream) as client:
        app = create_proxy(client).http_app(path="/mcp", json_response=True, stateless_http=True)
        config = uvicorn.Config(
            app,
            host="127.0.0.1",
            port=port,
            access_log=False,
            log_level="warning",
            timeout_keep_alive=300,
        )
        await uvicorn.Server(config).serve()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], int(sys.argv[2])))
