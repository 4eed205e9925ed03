workers: 1
auth:
  api_keys:
    - { user: load, groups: [load], key: "@KEY@" }
upstreams:
  fast:
    url: "@URL@"
    access_grants:
      - { principal_type: group, principal_id: load, permission: read }
