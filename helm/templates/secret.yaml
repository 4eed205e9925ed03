{{- $wanted := dict -}}
{{- if not .Values.sealKeys.existingSecret }}{{ $_ := set $wanted "seal-key" (randBytes 32) }}{{ end -}}
{{- if and .Values.redis.enabled (not .Values.redis.existingSecret) }}{{ $_ := set $wanted "redis-password" (randAlphaNum 43) }}{{ end -}}
{{- if and .Values.firstKey.enabled (not .Values.firstKey.existingSecret) }}{{ $_ := set $wanted "api-key" (printf "wyk_%s" (randAlphaNum 43)) }}{{ end -}}
{{- if $wanted -}}
{{- /* Only an install or an upgrade can look. `helm template` finds nothing, and makes new ones. */ -}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "wyegate.name" .)).data | default dict -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "wyegate.metadata" (list . "proxy" "") | nindent 2 }}
data:
  {{- range $key, $new := $wanted }}
  {{ $key }}: {{ get $kept $key | default (b64enc $new) | quote }}
  {{- end }}
{{- end }}
