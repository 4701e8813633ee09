# No image is published. Build the repository's Dockerfile, and push the result to a registry of yours.
image:
  repository: rillway
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

kafka:
  # Required: HOST:PORT, with commas between several.
  brokers: ""
  # A Secret whose key `kafka.properties` has librdkafka's settings. Its other keys, such as an authority's
  # certificate, are files in /etc/rillway/kafka.
  existingSecret: ""

tokens:
  # A Secret with the keys `admin`, `read` and `cluster`. Without one, the first install makes random tokens.
  # Name one if the chart is rendered away from the cluster, as by `helm template`, which would make new ones each time.
  existingSecret: ""

tls:
  # A Secret with `tls.crt`, `tls.key` and `ca.crt`, as cert-manager makes them. The certificate must name
  # *.RELEASE-coordinators.NAMESPACE.svc.cluster.local, and the same for RELEASE-workers.
  existingSecret: ""

clusterDomain: cluster.local

# For all servers, such as one that a cloud's identity is bound to.
serviceAccountName: ""

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# Further environment variables for all servers, in Kubernetes' form. Every server flag has one, such as
# RILLWAY_SCHEMA_REGISTRY.
env: []

coordinator:
  # Before you lower this, run `rillway members remove` for those that will go.
  replicas: 3
  storage: {size: 2Gi, className: ""}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
  terminationGracePeriodSeconds: 30
  env: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  # By default the pods prefer different nodes.
  affinity: {}

worker:
  replicas: 2
  threads: 2
  # The budget for caches, buffers and queues. Keep the container's limit well above it.
  memory: 1GiB
  storage: {size: 20Gi, className: ""}
  resources:
    requests: {cpu: "2", memory: 3Gi}
    limits: {memory: 3Gi}
  # A worker that is told to stop goes on until others have restored its tasks. This bounds that time.
  terminationGracePeriodSeconds: 600
  env: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
