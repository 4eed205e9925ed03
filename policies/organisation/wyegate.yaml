# A platform team's configuration, with a policy file for each of three teams. These need no secret:
#
#   wyegate policy test --config policies/organisation/wyegate.yaml
#   wyegate policy explain --config policies/organisation/wyegate.yaml --group support
listen: 0.0.0.0:8080
public_url: https://mcp.example.com
seal_keys: ["${SEAL_KEY}"]
audit: { path: "-" }

auth:
  issuers:
    - { issuer: "https://login.example.com", groups_claim: groups }
  api_keys:
    - { user: release-bot, key: "${RELEASE_BOT_KEY}" }
  admins: { groups: [platform] }

upstreams:
  github:
    url: https://github-mcp.example.com/mcp
    headers: { Authorization: "Bearer ${GITHUB_TOKEN}" }
    prefix: gh
    function_name_filter_list: "!delete_repository"
  tickets:
    url: https://tickets-mcp.example.com/mcp
  warehouse:
    url: https://warehouse-mcp.example.com/mcp
  handbook:
    url: https://handbook-mcp.example.com/mcp

toolsets:
  # For an agent that answers customers: the tickets and the handbook, and nothing that writes.
  triage:
    upstreams: [tickets, handbook]
    tools: ["get_*", "search*"]

policies:
  - platform.yaml
  - { path: teams/engineering.yaml, upstreams: [github] }
  - { path: teams/support.yaml, upstreams: [tickets] }
  - { path: teams/data.yaml, upstreams: [warehouse] }
