{{- if .Values.test.enabled }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "wyegate.metadata" (list . "test" "-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
  containers:
    - name: health
      image: {{ include "wyegate.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args: [health, --url, "{{ include "wyegate.scheme" . }}://{{ include "wyegate.name" . }}:{{ include "wyegate.port" . }}"]
      resources:
        requests: { cpu: 10m, memory: 16Mi }
        limits: { memory: 64Mi }
      securityContext:
        {{- include "wyegate.containerSecurity" . | nindent 8 }}
{{- end }}
