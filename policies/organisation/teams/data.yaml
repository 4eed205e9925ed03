# Who may use the warehouse.
grants:
  - name: data-engineers
    groups: [data]
  - name: analysts-browse
    groups: [analysts]
    tools: ["list_*", "describe_*"]
  - name: analysts-read-reporting
    groups: [analysts]
    tools: [read_tables]
    when: args.tables.all(table, table.startsWith("reporting."))

limits:
  - { name: warehouse-load, per: upstream, concurrency: 8, wait: 2s }

tests:
  - { as: { groups: [data] }, call: warehouse__run_sql, expect: allow }
  - { as: { groups: [analysts] }, call: warehouse__run_sql, expect: deny }
  - { as: { groups: [analysts] }, call: warehouse__read_tables, args: { tables: [reporting.sales] }, expect: allow }
  - { as: { groups: [analysts] }, call: warehouse__read_tables, args: { tables: [reporting.sales, raw.people] }, expect: deny }
