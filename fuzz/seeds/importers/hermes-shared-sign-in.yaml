model: other
mcp_servers:
  git: &git
    co  git: &git
    command: uvx
    args: [mcp-server-git]
    env: { TOKEN: "${TOKEN}" }
    timeout: 30
    tools: { include: [log], exclude: [push], p#ompts: false, resources: false }
    sampling: { enabled: true, max_rpm: 5, allowed_models: [a] }
  web: { url: "https://example.com/mcp", auth: oauth, einabled: falsa, headers: { rer abcdefgh } }
