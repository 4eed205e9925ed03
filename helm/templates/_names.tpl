{{/* Short enough for a suffix, and for the hash that a StatefulSet adds to a label. */}}
{{- define "wyegate.name" -}}
{{- $usual := ternary .Release.Name (printf "%s-wyegate" .Release.Name) (contains "wyegate" .Release.Name) -}}
{{- .Values.fullnameOverride | default $usual | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{/* Each of these two takes the root and a component. */}}
{{- define "wyegate.selector" -}}
app.kubernetes.io/name: wyegate
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "wyegate.labels" -}}
{{ include "wyegate.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* Takes the root, a component and a suffix for the name. */}}
{{- define "wyegate.metadata" -}}
name: {{ include "wyegate.name" (first .) }}{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "wyegate.labels" (initial .) | nindent 2 }}
{{- end -}}

{{- define "wyegate.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{/* Empty without TLS at the pods. */}}
{{- define "wyegate.tlsSecret" -}}
{{- .Values.tls.existingSecret | default (ternary (printf "%s-tls" (include "wyegate.name" .)) "" .Values.tls.certManager.enabled) -}}
{{- end -}}

{{- define "wyegate.scheme" -}}
{{- if include "wyegate.tlsSecret" . }}https{{ else }}http{{ end -}}
{{- end -}}

{{- define "wyegate.port" -}}
{{- .Values.service.port | default (ternary 443 80 (eq (include "wyegate.scheme" .) "https")) | int -}}
{{- end -}}

{{- define "wyegate.serviceHosts" -}}
{{- $name := include "wyegate.name" . -}}
{{- $full := printf "%s.%s" $name .Release.Namespace -}}
{{- list $name $full (printf "%s.svc" $full) (printf "%s.svc.cluster.local" $full) | toJson -}}
{{- end -}}

{{- define "wyegate.mostReplicas" -}}
{{- ternary .Values.autoscaling.maxReplicas .Values.replicas .Values.autoscaling.enabled | int -}}
{{- end -}}

{{/* What Pod Security's `restricted` asks for, and a read-only root. */}}
{{- define "wyegate.containerSecurity" -}}
runAsNonRoot: true
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: { drop: [ALL] }
seccompProfile: { type: RuntimeDefault }
{{- end -}}

{{/* Takes a folder, whose name may be too long for a volume's, or have dots. */}}
{{- define "wyegate.volumeName" -}}
{{ regexReplaceAll "[^a-z0-9]" . "-" | trunc 50 }}-{{ sha256sum . | trunc 6 }}
{{- end -}}
