# docs/kubernetes.md explains these.

image:
  # Required. Build it from the repository's Dockerfile.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Required, as s3://bucket/prefix.
storageUrl: ""

# Keys of Secrets that exist before the chart is installed.
secrets:
  databaseUrl: {name: fairhead, key: database-url}
  brokerUrl: {name: fairhead, key: broker-url}
  # Only autoscaling and Prometheus need it.
  metricsToken: {name: fairhead, key: metrics-token}

# Variables for every pod. A list is joined by commas, and a map becomes JSON.
settings:
  # These copies lie on the node's disk.
  FAIRHEAD_MAX_COPIES_BYTES: 10737418240

# These four apply to every pod. What they name must exist before the chart is installed, because
# the migration runs before anything else is created.
envFrom: []
volumes: []
volumeMounts: []
serviceAccountName: ""

# Once a pod is told to stop. A worker hands its job back within this time.
terminationGracePeriodSeconds: 60

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# The API, the migration and each kind of worker also take nodeSelector, tolerations, affinity,
# topologySpreadConstraints, priorityClassName, runtimeClassName, podLabels and podAnnotations.
api:
  replicas: 2
  port: 8000
  resources:
    requests: {cpu: 1, memory: 3Gi, ephemeral-storage: 12Gi}
    limits: {memory: 6Gi}

migration:
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 1Gi}

workers:
  cpu:
    # The workers that always run.
    replicas: 1
    # Up to this many more start while jobs wait. Above 0, this needs KEDA.
    maxExtra: 0
    # An extra worker stops once it has had no job for this long.
    idleSeconds: 120
    resources:
      # A worker trains on as many threads as it requests cores.
      requests: {cpu: 2, memory: 4Gi, ephemeral-storage: 12Gi}
      limits: {memory: 8Gi}
  gpu:
    replicas: 0
    maxExtra: 0
    idleSeconds: 300
    resources:
      requests: {cpu: 3, memory: 8Gi, ephemeral-storage: 12Gi}
      limits: {memory: 16Gi, nvidia.com/gpu: 1}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

service:
  type: ClusterIP
  port: 80
  annotations: {}

ingress:
  # With no host, there is no Ingress.
  host: ""
  className: ""
  # The Secret with the host's certificate. Leave it empty only if TLS ends elsewhere.
  tlsSecretName: ""
  annotations: {}
