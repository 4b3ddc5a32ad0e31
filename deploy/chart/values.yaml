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
  # More than one needs archives.s3.url.
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []
  # For the service account, such as a cloud role that may use the bucket.
  serviceAccountAnnotations: {}

# The volume for archives and logs. With archives.s3.url and one replica it holds
# only logs, and with more replicas there is none.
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

networkPolicy:
  enabled: true
  # Where only Stoke may reach functions' and builders' pods, if `namespaces` is empty. They must exist.
  functionNamespaces: [default]

clusterDomain: cluster.local
