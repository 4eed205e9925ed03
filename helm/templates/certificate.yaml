{{- if .Values.tls.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "wyegate.metadata" (list . "proxy" "") | nindent 2 }}
spec:
  secretName: {{ include "wyegate.tlsSecret" . }}
  issuerRef: {{ .Values.tls.certManager.issuerRef | default nil | required "tls.certManager.issuerRef needs a name" | toJson }}
  dnsNames: {{ .Values.tls.certManager.dnsNames | default (include "wyegate.serviceHosts" . | fromJsonArray) | toJson }}
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Always }
{{- end }}
