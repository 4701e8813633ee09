{{- if not .Values.tokens.existingSecret }}
{{- $known := (lookup "v1" "Secret" .Release.Namespace (include "rillway.tokens" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "rillway.tokens" . }}
  namespace: {{ .Release.Namespace }}
  annotations:
    # The volumes outlive the release, and so do the tokens.
    helm.sh/resource-policy: keep
data:
  {{- range $kind := list "admin" "read" "cluster" }}
  {{ $kind }}: {{ get $known $kind | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
