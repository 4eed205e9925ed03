{{/* What the schema cannot say. */}}
{{- define "wyegate.validate" -}}
{{- $config := .Values.config -}}
{{- if and (gt (include "wyegate.mostReplicas" . | int) 1) (not .Values.redis.enabled) (not ($config.redis).url) -}}
  {{- fail "more than one replica needs Redis, or each would have limits, sign-ins and revocations of its own: set redis.enabled or config.redis.url" -}}
{{- end -}}
{{- if and .Values.redis.enabled ($config.redis).url -}}
  {{- fail "config.redis.url names another Redis than the chart's: set redis.enabled to false" -}}
{{- end -}}
{{- if and .Values.firstKey.enabled $config.tenants -}}
  {{- fail "with config.tenants, each tenant has its own auth: set firstKey.enabled to false" -}}
{{- end -}}
{{- if not (or .Values.firstKey.enabled $config.auth $config.tenants .Values.tls.clientCa $config.allow_unauthenticated_remote) -}}
  {{- fail "nothing says who may call: set config.auth or firstKey.enabled" -}}
{{- end -}}
{{- if or (hasKey ($config.bounds | default dict) "shutdown_delay") (hasKey ($config.bounds | default dict) "shutdown_timeout") -}}
  {{- fail "set drain.delay and drain.timeout instead of config.bounds.shutdown_*, so that the grace period follows" -}}
{{- end -}}
{{- if and (not .Values.sealKeys.existingSecret) (ne (toJson .Values.sealKeys.keys) `["seal-key"]`) -}}
  {{- fail "sealKeys.keys needs sealKeys.existingSecret" -}}
{{- end -}}
{{- if and .Values.tls.clientCa (not (include "wyegate.tlsSecret" .)) -}}
  {{- fail "tls.clientCa needs tls.existingSecret or tls.certManager" -}}
{{- end -}}
{{- if and .Values.tls.existingSecret .Values.tls.certManager.enabled -}}
  {{- fail "set only one of tls.existingSecret and tls.certManager" -}}
{{- end -}}
{{- include "wyegate.refuseSecrets" (list "config" $config) -}}
{{- end -}}

{{/* Takes a path and its value. It knows secrets by their keys, so it cannot find every one. */}}
{{- define "wyegate.refuseSecrets" -}}
{{- $path := first . -}}
{{- $value := last . -}}
{{- if kindIs "map" $value -}}
  {{- range $key, $inner := omit $value "tests" }}{{ include "wyegate.refuseSecrets" (list (printf "%s.%s" $path $key) $inner) }}{{ end -}}
{{- else if kindIs "slice" $value -}}
  {{- range $index, $inner := $value }}{{ include "wyegate.refuseSecrets" (list (printf "%s.%d" $path $index) $inner) }}{{ end -}}
{{- else if and $value (not (kindIs "bool" $value)) (not (contains "${" (toString $value))) -}}
  {{- $isNamedSo := regexMatch `(?i)(api_keys\.\d+\.key|secret|password|api[-_]?key|\.authorization|[-_.]token|\.cookie|\.(env|headers)\.[^.]*[-_]key)$` $path -}}
  {{- if or $isNamedSo (regexMatch `(?i)^\w+://([^/@]*:[^/@]+@|.*[?&][-\w]*(key|token|secret|password)=)` (toString $value)) -}}
    {{- fail (printf "%s would put a secret in a ConfigMap: list its Secret in `secrets`, and write ${file:secrets/NAME/KEY}" $path) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
