{{- define "nodetide.name" -}}
{{- ternary .Release.Name (printf "%s-nodetide" .Release.Name) (contains "nodetide" .Release.Name) -}}
{{- end }}

{{- define "nodetide.selector" -}}
app.kubernetes.io/name: nodetide
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nodetide.labels" -}}
{{ include "nodetide.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "nodetide.metadata" -}}
name: {{ include "nodetide.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "nodetide.labels" . | nindent 2 }}
{{- end }}

{{/* The config's `name`, after which the Lease is called. */}}
{{- define "nodetide.owner" -}}
{{- $config := required "pass the config: --set-file config=nodetide.toml" .Values.config | default "name = 'unset'" | fromToml -}}
{{- if $config.Error }}{{ fail (printf "config is not TOML: %s" $config.Error) }}{{ end -}}
{{- required "the config has no `name`" $config.name -}}
{{- end }}

{{/* The API version of the policies that gate gangs, or nothing if they are not wanted or the cluster has none. */}}
{{- define "nodetide.policyVersion" -}}
{{- $found := "" -}}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" -}}
{{- if $.Capabilities.APIVersions.Has (printf "%s/MutatingAdmissionPolicy" .) }}{{ $found = . }}{{ end -}}
{{- end -}}
{{- if .Values.gateGangs }}{{ $found }}{{ end -}}
{{- end }}

{{/* The scheduling gate that nodetide lifts, if there is one. */}}
{{- define "nodetide.gate" -}}
{{- $default := ternary "" "nodetide/gang" (empty (include "nodetide.policyVersion" .)) -}}
{{- dig "cluster" "scheduling_gate" $default (.Values.config | fromToml) -}}
{{- end }}
