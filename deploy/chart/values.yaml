# docs/kubernetes.md explains these.

image:
  # As given to `make images`.
  registry: localhost
  tag: dev
  pullPolicy: IfNotPresent
  # As [{name: NAME}], for Stoke's own pods. Functions' pods name them too, so
  # copy them to each namespace that has functions.
  pullSecrets: []

# The namespaces to serve, which must exist. None means all.
namespaces: []

# The router's URL as users reach it, which `stoke deploy` prints.
publicURL: ""

# More flags for `stoke serve`, in every role, such as --max-request-body=1GiB.
flags: []

control:
  # More than one needs archives.s3.url, and for events queue.url.
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []
  # For the service account, such as a cloud role that may use the bucket.
  serviceAccountAnnotations: {}

# The volume for archives, logs and the queue, unless those are kept elsewhere.
# With more than one replica of control there is none.
storage:
  size: 8Gi
  storageClass: null
  # A claim of your own, whose name must begin with "stoke-".
  existingClaim: ""

archives:
  # How long an archive that nothing refers to is kept.
  grace: 24h
  s3:
    # http(s)://ENDPOINT/BUCKET[/PREFIX]
    url: ""
    region: ""
    # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, whose name must begin with "stoke-".
    credentialsSecret: ""

logs:
  # How long functions' output is kept. 0s leaves it to the flag --max-log-size.
  retention: 168h
  influxdb:
    # http(s)://HOST:PORT/DATABASE, in place of the volume.
    url: ""
    # A Secret with username and password, whose name must begin with "stoke-".
    credentialsSecret: ""

# Where events and dead letters are kept.
queue:
  # A NATS cluster with JetStream, such as nats://nats.nats:4222, in place of the volume.
  url: ""
  # The copies that it keeps of new streams. 0 means three in a cluster, and otherwise one.
  replicas: 0
  maxSize: 2GiB

# For message queue triggers that name no broker, and for destinations.
brokers:
  # Such as {kafka: {bootstrapServers: "kafka.kafka:9092"}}.
  settings: {}
  # A Secret with more, such as kafka.password or queue.creds, whose name must begin with "stoke-".
  secret: ""

watches:
  # What watch triggers may name, each as PLURAL or PLURAL.GROUP. Control gets the right to read these.
  resources: [pods, services, replicationcontrollers, jobs.batch]

# Traces and functions' logs, for an OpenTelemetry collector.
otlp:
  # Its OTLP/HTTP URL, such as http://collector.otel:4318.
  endpoint: ""
  signals: [traces, logs]
  # A Secret whose key `headers` has NAME=VALUE,..., and whose name must begin with "stoke-".
  headersSecret: ""
  traceRatio: 1

router:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 32Mi}
  nodeSelector: {}
  tolerations: []
  service:
    type: ClusterIP
    annotations: {}
  # The addresses or CIDRs, such as an ingress controller's, whose X-Forwarded-* headers are believed.
  trustedProxies: []
  # Also answer as router.fission, which makes the namespace fission if need be.
  fissionAlias: false

collector:
  enabled: true
  podLogs: /var/log/pods
  resources:
    requests: {cpu: 10m, memory: 24Mi}

functions:
  # The Pod Security level that no function's pod may exceed: restricted, baseline or privileged.
  podSecurity: baseline
  # The service accounts that a podspec may name, each as NAME or NAMESPACE/NAME.
  serviceAccounts: []
  maxInstances: 2000
  fetcherResources:
    requests: {cpu: 10m, memory: 8Mi}
    limits: {memory: 256Mi}

builds:
  # How long one may take.
  timeout: 15m
  # How many run at once, and the memory of each, unless its environment sets that.
  maxConcurrent: 2
  maxMemory: 2GiB
  # Variables for every build, such as GOPROXY, PIP_INDEX_URL or npm_config_registry.
  env: {}

ingress:
  # For routes' Ingresses, if the cluster has no default class.
  className: ""
  # The annotations that routes may set: each a name, or a prefix and "*".
  annotations: ["*"]
  # The hosts that several namespaces may have an Ingress for, or "*". Any other belongs to the namespace that had it first.
  sharedHosts: []

networkPolicy:
  # For Stoke's own pods, and for functions' and builders' pods in every namespace that has any.
  enabled: true

clusterDomain: cluster.local
