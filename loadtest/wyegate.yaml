# A line that ends in "only NAME" is left out for every other workload.
workers: 1
tls: { cert: tls.crt, key: tls.key } # only call-tls
auth:
  api_keys:
    - { user: load, groups: [load], key: "@KEY@" }
  issuers: [{ issuer: "@ISSUER@", jwks_url: "@ISSUER@/keys", audiences: [wyegate] }] # only call-jwt
upstreams:
  fast:
    url: "@URL@"
    access_grants:
      - { principal_type: group, principal_id: load, permission: read }
