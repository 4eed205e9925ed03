#!/usr/bin/env bash
# The files of Cursor, Codex and Open WebUI, each with a secret.
mock=$REPOSITORY/tests/peers/stdio_mock.py

save ~/.cursor/mcp.json <<END
{ "mcpServers": { "one": { "command": "python3", "args": ["$mock", "$PWD", "modern"], "env": { "API_KEY": "one's secret" } } } }
END

save ~/.codex/config.toml <<END
[mcp_servers.two]
command = "python3"
args = ["$mock", "$PWD", "modern"]
env = { API_KEY = "two's secret" }
END

python3 - <<'END'
import json, sqlite3

connection = {"type": "mcp", "url": "http://127.0.0.1:1/mcp", "auth_type": "bearer", "key": "a secret"}
with sqlite3.connect("webui.db") as database:
    database.execute('CREATE TABLE "group" (id TEXT, name TEXT)')
    database.execute("CREATE TABLE config (key TEXT, value JSON)")
    database.execute("INSERT INTO config VALUES ('tool_server.connections', ?)", [json.dumps([connection])])
END
