model: other
mcp_servers:
  git: &git
    command: uvx
    args: [mcp-server-git]
    env: { TOKEN: "${TOKEN}" }
    timeout: 30
    tools: { include: [log], exclude: [push], prompts: false, resources: false }
    sampling: { enabled: true, max_rpm: 5, allowed_models: [a] }
  web: { url: "https://example.com/mcp", auth: oauth, enabled: false, headers: { Authorization: Bearer abcdefgh } }
