{{- if .Values.networkPolicy.enabled }}
{{- $rules := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "wyegate.metadata" (list . "proxy" "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "wyegate.selector" (list . "proxy") | nindent 6 }}
  policyTypes: [Ingress{{ if $rules.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{ port: 8080 }]
      {{- with $rules.from }}
      from:
        {{- toYaml . | nindent 8 }}
        - podSelector:
            matchLabels:
              {{- include "wyegate.selector" (list $ "test") | nindent 14 }}
      {{- end }}
    {{- with $rules.adminFrom }}
    - ports: [{ port: 9090 }]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- with $rules.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - ports: [{ port: 6379 }]
      to:
        - podSelector:
            matchLabels:
              {{- include "wyegate.selector" (list $ "redis") | nindent 14 }}
  {{- end }}
{{- if .Values.redis.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "wyegate.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "wyegate.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 6379 }]
      from:
        - podSelector:
            matchLabels:
              {{- include "wyegate.selector" (list . "proxy") | nindent 14 }}
{{- end }}
{{- end }}
