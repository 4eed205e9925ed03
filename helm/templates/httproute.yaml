{{- if .Values.httpRoute.enabled }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "wyegate.metadata" (list . "proxy" "") | nindent 2 }}
spec:
  parentRefs: {{ .Values.httpRoute.parentRefs | default nil | required "httpRoute.parentRefs needs a Gateway" | toJson }}
  hostnames: {{ .Values.httpRoute.hosts | default nil | required "httpRoute.hosts needs a host" | toJson }}
  rules:
    - backendRefs:
        - { name: {{ include "wyegate.name" . }}, port: {{ include "wyegate.port" . }} }
      # Zero is no limit. Some gateways otherwise cut a stream after 15 s.
      timeouts: { request: 0s }
{{- end }}
