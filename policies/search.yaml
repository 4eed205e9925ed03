# One tool, `web_search`, over three search providers. Put in your own URLs and tool names, then:
#
#   export METERED_KEY=... BACKUP_KEY=...
#   wyegate serve --config policies/search.yaml
#
# A search is the same for everybody and changes nothing, so results are shared and calls repeatable.
upstreams:
  # The best results, on a small monthly quota. So they are kept the longest.
  metered:
    url: https://metered-search.example/mcp
    headers: { Authorization: "Bearer ${METERED_KEY}" }
    timeout: 10s
    cache: [{ tools: [search], ttl: 6h, shared: true }]
    repeatable: [search]
    # The next provider is quicker than a long wait for this one.
    retry: { attempts: 2, max_wait: 2s }

  backup:
    url: https://backup-search.example/mcp
    headers: { X-API-Key: "${BACKUP_KEY}" }
    timeout: 10s
    cache: [{ tools: [web], ttl: 30m, shared: true }]
    repeatable: [web]
    retry: { attempts: 2, max_wait: 2s }

  # Your own, which costs nothing and takes only so much at once.
  own:
    url: https://own-search.example/mcp
    cache: [{ tools: [search], ttl: 2m, shared: true }]
    repeatable: [search]

limits:
  - { name: metered quota, per: upstream, upstreams: [metered], rate: 1000/month, burst: 10 }
  - { name: backup quota, per: upstream, upstreams: [backup], rate: 100/day, burst: 15 }
  - { per: upstream, upstreams: [own], concurrency: 4, wait: 5s }

fallbacks:
  web_search:
    description: Search the web.
    skip_empty: true
    steps:
      - tool: metered__search
      - { tool: backup__web, rename: { query: q } }
      - tool: own__search
