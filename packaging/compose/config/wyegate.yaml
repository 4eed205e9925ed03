listen: 0.0.0.0:8080
admin: { listen: "127.0.0.1:9090" }
allowed_hosts: [wyegate]
seal_keys: ["${SEAL_KEY}"]
redis: { url: "redis://redis:6379", password: "${REDIS_PASSWORD}" }
audit: { path: "-" }

auth:
  api_keys:
    - { user: open-webui, groups: [chat], key: "${WEBUI_KEY}", delegate: {} }

upstreams:
  everything:
    command: npx
    args: [-y, "@modelcontextprotocol/server-everything@2026.8.31"]
    connect_timeout: 2m

grants:
  - { groups: [chat], upstreams: [everything], tools: [echo, get-sum] }
limits:
  - { per: user, rate: 60/min }
