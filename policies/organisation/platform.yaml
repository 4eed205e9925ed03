# What holds for everybody. No team's file can loosen it.
grants:
  - name: everyone-reads-the-handbook
    users: ["*"]
    upstreams: [handbook]

denials:
  - name: no-secrets
    tools: ["*secret*"]
  - name: salaries-are-for-people-ops
    upstreams: [handbook]
    resources: ["file:///handbook/salaries/*"]
    when: '!("people-ops" in caller.groups)'
  - name: contractors-stay-out-of-the-warehouse
    groups: [contractors]
    upstreams: [warehouse]

limits:
  - { name: fair-use, per: user, rate: 600/min }

tests:
  - { as: { groups: [] }, call: handbook__search, expect: allow }
  - { as: { groups: [engineering] }, call: gh__list_secrets, expect: deny }
  - { as: { groups: [analysts, contractors] }, call: warehouse__list_tables, expect: deny }
  - { as: { groups: [people-ops] }, resource: "handbook/file:///handbook/salaries/2026.md", expect: allow }
  - { as: { groups: [support] }, resource: "handbook/file:///handbook/salaries/2026.md", expect: deny }
  - name: no way round by dot segments
    as: { groups: [support] }
    resource: "handbook/file:///handbook/travel/%2e%2e/salaries/2026.md"
    expect: deny
  - { as: { groups: [support] }, toolset: triage, call: tickets__get_ticket, expect: allow }
  - { as: { groups: [support] }, toolset: triage, call: tickets__reply, expect: deny }
