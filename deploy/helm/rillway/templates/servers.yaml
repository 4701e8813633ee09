{{- if not (has (int .Values.coordinator.replicas) (list 1 3 5 7)) }}
{{- fail "coordinator.replicas must be 1, 3, 5 or 7" }}
{{- end }}
{{- $tls := .Values.tls.existingSecret }}
{{- $kafka := .Values.kafka.existingSecret }}
{{- range $role := list "coordinator" "worker" }}
{{- $server := dict "root" $ "role" $role }}
{{- $own := get $.Values $role }}
{{- $tokens := eq $role "coordinator" | ternary (list "admin" "read" "cluster") (list "read" "cluster") }}
{{- $scheme := empty $tls | ternary "HTTP" "HTTPS" }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "rillway.name" $ }}-{{ $role }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "rillway.labels" $server | nindent 4 }}
spec:
  serviceName: {{ include "rillway.name" $ }}-{{ $role }}s
  replicas: {{ $own.replicas }}
  # No coordinator is ready until others run, so they cannot be started one by one. Updates still go one by one.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "rillway.labels" $server | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rillway.labels" $server | nindent 8 }}
      annotations: {{- toYaml $own.podAnnotations | nindent 8 }}
    spec:
      # Kubernetes would set variables that start with RILLWAY_ for a Service of that name.
      enableServiceLinks: false
      automountServiceAccountToken: false
      {{- with $.Values.serviceAccountName }}
      serviceAccountName: {{ . }}
      {{- end }}
      terminationGracePeriodSeconds: {{ $own.terminationGracePeriodSeconds }}
      securityContext: {{- toYaml $.Values.podSecurityContext | nindent 8 }}
      imagePullSecrets: {{- toYaml $.Values.image.pullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml $own.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml $own.tolerations | nindent 8 }}
      affinity:
        {{- if $own.affinity }}
        {{- toYaml $own.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "rillway.labels" $server | nindent 20 }}
        {{- end }}
      containers:
        - name: {{ $role }}
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          # The server is the container's first process, so SIGTERM reaches it. A worker then hands its tasks over.
          args:
            - {{ $role }}
            - --data-dir=/var/lib/rillway/{{ $role }}
            - --listen=0.0.0.0:{{ include "rillway.port" $server }}
            - --advertise=$(POD_NAME).{{ include "rillway.domain" $server }}
            - --log-format=json
            {{- if eq $role "coordinator" }}
            - {{ printf "--brokers=%s" (required "set kafka.brokers to Kafka's addresses" $.Values.kafka.brokers) | quote }}
            - --peers={{ include "rillway.coordinators" $ }}
            {{- else }}
            - --coordinator={{ include "rillway.coordinators" $ }}
            - --name=$(POD_NAME)
            - --threads={{ $own.threads }}
            - --memory={{ $own.memory }}
            {{- end }}
            {{- range $tokens }}
            - --{{ . }}-token=@/etc/rillway/tokens/{{ . }}
            {{- end }}
            {{- if $kafka }}
            - --kafka-config=/etc/rillway/kafka/kafka.properties
            {{- end }}
            {{- if $tls }}
            - --tls-cert=/etc/rillway/tls/tls.crt
            - --tls-key=/etc/rillway/tls/tls.key
            - --tls-ca=/etc/rillway/tls/ca.crt
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- with concat $.Values.env $own.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: api, containerPort: {{ include "rillway.port" $server }}}
          # A server answers only once it has reached Kafka, and a worker once it has reached a coordinator.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 3
          resources: {{- toYaml $own.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rillway}
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /etc/rillway/tokens, readOnly: true}
            {{- if $kafka }}
            - {name: kafka, mountPath: /etc/rillway/kafka, readOnly: true}
            {{- end }}
            {{- if $tls }}
            - {name: tls, mountPath: /etc/rillway/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: tokens
          secret:
            secretName: {{ include "rillway.tokens" $ }}
            items:
              {{- range $tokens }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- with $kafka }}
        - {name: kafka, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $tls }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.storage.className }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests: {storage: {{ $own.storage.size }}}
{{- end }}
