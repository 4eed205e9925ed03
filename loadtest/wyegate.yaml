# A line that ends in "only NAME..." is left out for every other workload, and "except NAME..." for those.
workers: 1
bounds: { parked_calls_per_user: 4000 }
tls: { cert: tls.crt, key: tls.key } # only call-tls
# With `deny`, a call that Redis has not decided is a wrong reply.
redis: { url: "@REDIS@", on_outage: deny } # only call-redis
seal_keys: [bG9hZC10ZXN0LXNlYWwta2V5LTAxMjM0NTY3ODlhYmM=] # only call-redis
limits: # only call-limits call-redis
  - { per: user, rate: 1000000/min } # only call-limits call-redis
  - { per: tenant, rate: 1000000000/day } # only call-limits call-redis
  - { per: upstream, concurrency: 1000 } # only call-limits call-redis
admin: { listen: "127.0.0.1:0" } # only call-metrics
audit: { path: audit.jsonl } # only call-audit
policies: [rules.yaml] # only call-policy
auth:
  api_keys:
    - { user: load, groups: [@GROUPS@], key: "@KEY@" }
  issuers: [{ issuer: "@ISSUER@", jwks_url: "@ISSUER@/keys", audiences: [wyegate] }] # only call-jwt
upstreams:
  fast:
    url: "@URL@"
    cache: [{ tools: ["*"], ttl: 1h }] # only call-cached
    access_grants: # except call-policy
      - { principal_type: group, principal_id: load, permission: read } # except call-policy
