"""A server on the official Python SDK that samples with tools and elicits at a URL, in either era.

It serves Streamable HTTP on a free loopback port.
"""

from typing import Annotated

from mcp import types
from mcp.server.mcpserver import Context, MCPServer, Resolve, Sample

mcp = MCPServer(name="input")

TOOLS = [types.Tool(name="weather", input_schema={"type": "object"})]
QUESTION = types.SamplingMessage(role="user", content=types.TextContent(text="How is the weather?"))
PAGE = {"message": "Sign in", "url": "https://sign-in.example/"}


def ask():
    return Sample([QUESTION], max_tokens=100, tools=TOOLS)


def ask_again(first: Annotated[types.CreateMessageResultWithTools, Resolve(ask)]):
    [use] = first.content_as_list
    report = types.TextContent(text=f"The {use.name} in {use.input['city']} is fine")
    result = types.ToolResultContent(tool_use_id=use.id, content=[report])
    messages = [
        QUESTION,
        types.SamplingMessage(role="assistant", content=[use]),
        types.SamplingMessage(role="user", content=[result]),
    ]
    return Sample(messages, max_tokens=100, tools=TOOLS)


@mcp.tool()
def use_tools(last: Annotated[types.CreateMessageResultWithTools, Resolve(ask_again)]) -> str:
    return last.content_as_list[0].text


@mcp.tool()
async def open_page(ctx: Context) -> str | types.InputRequiredResult:
    if ctx.protocol_version < "2026":
        answer = await ctx.elicit_url(**PAGE, elicitation_id="page")
    elif ctx.input_responses:
        answer = ctx.input_responses["page"]
    else:
        request = types.ElicitRequest(params=types.ElicitRequestURLParams(**PAGE))
        return types.InputRequiredResult(input_requests={"page": request})
    return f"The user chose to {answer.action}"


mcp.run("streamable-http", host="127.0.0.1", port=0)
