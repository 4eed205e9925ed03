{{- $labels := .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "wyegate.metadata" (list . "proxy" "") | fromYaml) (dict "labels" $labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "wyegate.selector" (list . "admin") | nindent 6 }}
  endpoints:
    - { port: admin, path: /metrics, interval: {{ .Values.monitoring.interval | quote }} }
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "wyegate.metadata" (list . "proxy" "") | fromYaml) (dict "labels" $labels) | toYaml | nindent 2 }}
spec:
  {{- $own := printf `namespace="%s", job="%s-admin"` .Release.Namespace (include "wyegate.name" .) }}
  {{- .Files.Get "files/alerts.yaml" | replace `job=~".+"` $own | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (include "wyegate.metadata" (list . "dashboard" "-dashboard") | fromYaml) (dict "labels" (dict "grafana_dashboard" "1")) | toYaml | nindent 2 }}
data:
  wyegate.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
