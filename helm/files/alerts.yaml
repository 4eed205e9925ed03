# The chart narrows each selector on `job` to its own release.
groups:
  - name: wyegate
    rules:
      - alert: WyegateAbsent
        expr: absent(wyegate_build_info{job=~".+"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of Wyegate can be scraped.
      - alert: WyegateUpstreamDown
        expr: max by (namespace, job, tenant, upstream) (wyegate_upstream_up{job=~".+"}) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No replica reaches the upstream {{ $labels.upstream }} of {{ $labels.tenant }}. /status has the cause.
      - alert: WyegateCallsFailing
        expr: |
          sum by (namespace, job, tenant, upstream) (rate(mcp_client_operation_duration_seconds_count{job=~".+", outcome=~"upstream_.*|timeout|outcome_unknown"}[5m]))
            / sum by (namespace, job, tenant, upstream) (rate(mcp_client_operation_duration_seconds_count{job=~".+"}[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of the calls to {{ $labels.upstream }} of {{ $labels.tenant }} get no answer.
      - alert: WyegateRedisDown
        expr: min by (namespace, job) (wyegate_redis_up{job=~".+"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A replica cannot reach Redis, so limits are not exact and sign-in fails there.
      - alert: WyegateConfigBroken
        expr: max by (namespace, job) (wyegate_config_errors{job=~".+"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A configuration or policy file is broken, and is not in force. /status has its line.
      - alert: WyegateAuditFailing
        expr: min by (namespace, job) (wyegate_audit_up{job=~".+"}) == 0 or max by (namespace, job) (delta(wyegate_audit_lost_records{job=~".+"}[10m])) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The audit log cannot be written, so calls are refused or records are lost.
      - alert: WyegateOverloaded
        expr: sum by (namespace, job) (rate(wyegate_refusals_total{job=~".+", reason=~"http_unavailable|upstream_busy"}[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Requests are refused for lack of room, or of Redis or the identity provider.
      - alert: WyegateCertificateExpiring
        expr: min by (namespace, job, file) (wyegate_certificate_expiry_timestamp_seconds{job=~".+"}) - time() < 7 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The certificate in {{ $labels.file }} expires within a week.
