{{- $name := include "wyegate.name" . -}}
{{- $versions := dict -}}
{{- /* Helm would delete those that running pods still need. */ -}}
{{- $workloads := list (lookup "apps/v1" "Deployment" .Release.Namespace $name) -}}
{{- range concat $workloads ((lookup "apps/v1" "ReplicaSet" .Release.Namespace "").items | default list) -}}
  {{- if and (.spec).replicas (hasPrefix $name .metadata.name) (eq (get (.metadata.labels | default dict) "app.kubernetes.io/instance") $.Release.Name) -}}
    {{- range .spec.template.spec.volumes -}}
      {{- if and (eq .name "config") .configMap -}}
        {{- with lookup "v1" "ConfigMap" $.Release.Namespace .configMap.name }}{{ $_ := set $versions .metadata.name .data }}{{ end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $versions (include "wyegate.filesName" .) (include "wyegate.files" . | fromYaml) -}}
{{- range $version, $files := $versions }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "wyegate.metadata" (list $ "proxy" (trimPrefix $name $version)) | nindent 2 }}
  annotations:
    argocd.argoproj.io/sync-options: PruneLast=true
immutable: true
data:
  {{- toYaml $files | nindent 2 }}
{{- end }}
{{- range $name, $policy := .Values.policies }}
{{- if not (or $policy.configMap (include "wyegate.isAmongFiles" $policy)) }}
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
