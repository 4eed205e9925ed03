apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "wyegate.metadata" (list . "proxy" "") | nindent 2 }}
data:
  wyegate.yaml: |
    {{- include "wyegate.config" . | nindent 4 }}
{{- range $name, $policy := .Values.policies }}
{{- if not $policy.configMap }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "wyegate.metadata" (list $ "policy" (printf "-policy-%s" $name)) | nindent 2 }}
data:
  {{ $policy.key | default "policy.yaml" }}: |
    {{- toYaml $policy.content | nindent 4 }}
{{- end }}
{{- end }}
