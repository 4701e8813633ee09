# For commands and browsers. Any coordinator answers them.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rillway.name" . }}
  namespace: {{ .Release.Namespace }}
spec:
  selector: {{- include "rillway.labels" (dict "root" . "role" "coordinator") | nindent 4 }}
  ports:
    - {name: api, port: 7400, targetPort: api}
{{- range $role := list "coordinator" "worker" }}
{{- $server := dict "root" $ "role" $role }}
---
# Gives each pod its address. Servers must reach each other in order to become ready, and a worker that hands its
# tasks over still answers queries.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rillway.name" $ }}-{{ $role }}s
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "rillway.labels" $server | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "rillway.labels" $server | nindent 4 }}
  ports:
    - {name: api, port: {{ include "rillway.port" $server }}, targetPort: api}
{{- end }}
