# Who may use GitHub.
grants:
  - name: engineers
    groups: [engineering]
    tools: ["*", "!create_release"]
  - name: support-reads-our-issues
    groups: [support]
    tools: ["get_issue*", "list_issues"]
    when: args.owner == "acme"
  - name: releases-are-automated
    users: [release-bot]
    tools: [create_release]

denials:
  - name: no-pushing-to-main
    tools: [push_files]
    when: args.branch in ["main", "master"]

limits:
  - { name: github-quota, per: upstream, rate: 4000/hour, burst: 200 }

tests:
  - { as: { groups: [engineering] }, call: gh__push_files, args: { branch: fix }, expect: allow }
  - { as: { groups: [engineering] }, call: gh__push_files, args: { branch: main }, expect: deny }
  - name: leaving out the branch is no way round
    as: { groups: [engineering] }
    call: gh__push_files
    expect: deny
  - { as: { groups: [engineering] }, call: gh__create_release, expect: deny }
  - { as: { user: release-bot }, call: gh__create_release, expect: allow }
  - { as: { groups: [support] }, call: gh__get_issue, args: { owner: acme }, expect: allow }
  - { as: { groups: [support] }, call: gh__get_issue, args: { owner: globex }, expect: deny }
