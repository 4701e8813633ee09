{{- range $role := list "coordinator" "worker" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "rillway.name" $ }}-{{ $role }}
  namespace: {{ $.Release.Namespace }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "rillway.labels" (dict "root" $ "role" $role) | nindent 6 }}
{{- end }}
