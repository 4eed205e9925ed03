{{- if .Values.ingress.enabled }}
{{- $annotations := deepCopy .Values.ingress.annotations }}
{{- if include "wyegate.tlsSecret" . }}
{{- $annotations = merge $annotations (dict "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS") }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "wyegate.metadata" (list . "proxy" "") | nindent 2 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - { secretName: {{ . | quote }}, hosts: {{ toJson $.Values.ingress.hosts }} }
  {{- end }}
  rules:
    {{- range .Values.ingress.hosts | default nil | required "ingress.hosts needs a host" }}
    - host: {{ . | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ include "wyegate.name" $ }}, port: { name: mcp } }
    {{- end }}
{{- end }}
