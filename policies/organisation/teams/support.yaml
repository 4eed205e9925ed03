# Who may use the ticket system.
grants:
  - name: agents
    groups: [support, support-leads]
    tools: ["get_*", "search*", reply]
    prompts: ["*"]
  - name: small-refunds
    groups: [support]
    tools: [refund]
    when: args.amount > 0 && args.amount <= 100
  - name: any-refund
    groups: [support-leads]
    tools: [refund]
  - name: engineers-read-tickets
    groups: [engineering]
    tools: [get_ticket]

limits:
  - { name: refunds, per: user, tools: [refund], rate: 20/day }

tests:
  - { as: { groups: [support] }, call: tickets__refund, args: { amount: 99.5 }, expect: allow }
  - { as: { groups: [support] }, call: tickets__refund, args: { amount: 500 }, expect: deny }
  - { as: { groups: [support] }, call: tickets__refund, args: { amount: "5" }, expect: deny }
  - { as: { groups: [support-leads] }, call: tickets__refund, args: { amount: 500 }, expect: allow }
  - { as: { groups: [support] }, prompt: tickets__summarise, expect: allow }
  - { as: { groups: [engineering] }, call: tickets__reply, expect: deny }
