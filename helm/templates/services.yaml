apiVersion: v1
kind: Service
metadata:
  {{- include "wyegate.metadata" (list . "proxy" "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "wyegate.selector" (list . "proxy") | nindent 4 }}
  ports:
    - { name: mcp, port: {{ include "wyegate.port" . }}, targetPort: mcp, appProtocol: {{ include "wyegate.scheme" . }} }
---
# Apart, so that no load balancer ever gets the admin port.
apiVersion: v1
kind: Service
metadata:
  {{- include "wyegate.metadata" (list . "admin" "-admin") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "wyegate.selector" (list . "proxy") | nindent 4 }}
  ports:
    - { name: admin, port: 9090, targetPort: admin }
