{{/* The start of every name. It is short enough for a StatefulSet's pods and their labels. */}}
{{- define "rillway.name" -}}
{{- if gt (len .Release.Name) 39 }}{{ fail "the release's name may have at most 39 characters" }}{{ end -}}
{{ .Release.Name }}
{{- end }}

{{- define "rillway.tokens" -}}
{{ .Values.tokens.existingSecret | default (printf "%s-tokens" (include "rillway.name" .)) }}
{{- end }}

{{/* These take (dict "root" $ "role" ROLE), where ROLE is "coordinator" or "worker". */}}

{{- define "rillway.labels" -}}
app.kubernetes.io/name: rillway
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{- define "rillway.port" -}}
{{ eq .role "coordinator" | ternary 7400 7401 }}
{{- end }}

{{/* What follows a pod's name in its address. */}}
{{- define "rillway.domain" -}}
{{ include "rillway.name" .root }}-{{ .role }}s.{{ .root.Release.Namespace }}.svc.{{ .root.Values.clusterDomain }}:{{ include "rillway.port" . }}
{{- end }}

{{/* All the coordinators' addresses, with commas. It takes $. */}}
{{- define "rillway.coordinators" -}}
{{- $domain := include "rillway.domain" (dict "root" . "role" "coordinator") }}
{{- range $number := until (int .Values.coordinator.replicas) }}
{{- if $number }},{{ end }}{{ include "rillway.name" $ }}-coordinator-{{ $number }}.{{ $domain }}
{{- end }}
{{- end }}
