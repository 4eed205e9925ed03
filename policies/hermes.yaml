# Hermes Agent's messaging, shared: one group reads its conversations, and another sends.
#
#   pip install 'hermes-agent[mcp]'
#   export SUPPORT_KEY=$(wyegate key api) ANNOUNCER_KEY=$(wyegate key api)
#   wyegate policy test --config policies/hermes.yaml
#   wyegate serve --config policies/hermes.yaml
auth:
  api_keys:
    - { user: support-bot, groups: [support], key: "${SUPPORT_KEY}" }
    - { user: release-bot, groups: [announcers], key: "${ANNOUNCER_KEY}" }

upstreams:
  hermes:
    command: hermes
    args: [mcp, serve]
    env: { HERMES_DISABLE_LAZY_INSTALLS: "1" }
    # Every child would have the same accounts and conversations, those under ~/.hermes.
    isolation: shared

grants:
  - name: support-reads
    groups: [support]
    upstreams: [hermes]
    tools: [conversations_list, conversation_get, messages_read, attachments_fetch, "events_*", channels_list]
  - name: announcers-send
    groups: [announcers]
    upstreams: [hermes]
    tools: [messages_send, channels_list]
  # Nobody has `permissions_respond`, which approves what the agent may run.

limits:
  - { per: user, rate: 10/min, upstreams: [hermes], tools: [messages_send] }

tests:
  - { as: { user: u, groups: [support] }, call: hermes__messages_read, expect: allow }
  - { as: { user: u, groups: [support] }, call: hermes__messages_send, expect: deny }
  - { as: { user: u, groups: [announcers] }, call: hermes__messages_send, expect: allow }
  - { as: { user: u, groups: [announcers] }, call: hermes__messages_read, expect: deny }
  - { as: { user: u, groups: [support, announcers] }, call: hermes__permissions_respond, expect: deny }
