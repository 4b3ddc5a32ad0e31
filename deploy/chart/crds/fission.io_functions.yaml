---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: functions.fission.io
spec:
  group: fission.io
  names:
    categories:
    - stoke
    kind: Function
    listKind: FunctionList
    plural: functions
    shortNames:
    - fn
    singular: function
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.environment.name
      name: Environment
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Function is an entry point in a package, and how to run it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              FunctionSpec describes a function. The scaling settings (Concurrency,
              RequestsPerPod, RetainPods, IdleTimeout, ProvisionedConcurrency and the bounds in
              InvokeStrategy), Invocation, Versioning and AllowLocal apply at once; any other change makes a new [FunctionVersion].
            properties:
              InvokeStrategy:
                description: InvokeStrategy holds a function's executor and its bounds.
                properties:
                  ExecutionStrategy:
                    description: ExecutionStrategy bounds a function's instances.
                    properties:
                      ExecutorType:
                        default: poolmgr
                        description: ExecutorType is poolmgr (the default), newdeploy
                          or container.
                        type: string
                      MaxScale:
                        description: MaxScale, if set, bounds the instances as Concurrency
                          does.
                        type: integer
                      MinScale:
                        description: MinScale is how many instances are kept loaded,
                          used or not.
                        type: integer
                      SpecializationTimeout:
                        default: 120
                        description: |-
                          SpecializationTimeout bounds, in seconds, a load and a request's wait for
                          an instance. The default is 120.
                        type: integer
                      TargetCPUPercent:
                        type: integer
                      hpaBehavior:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      hpaMetrics:
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  StrategyType:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              allowLocal:
                description: |-
                  AllowLocal lists the services on the server's own machine that the function may connect to.
                  Only a token with no limit can add one. It has no effect on Kubernetes.
                items:
                  description: A LocalService is a service on the server's own machine
                    or link, written as PORT or as HOST:PORT.
                  type: string
                type: array
              concurrency:
                default: 500
                description: Concurrency is the most instances that a version may
                  have. The default is 500.
                type: integer
              configmaps:
                items:
                  description: Mount names a Secret or ConfigMap whose keys a function
                    reads as files.
                  properties:
                    mountPath:
                      description: MountPath is where they are, below /secrets or
                        /configs. The default is NAMESPACE/NAME.
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              env:
                items:
                  description: EnvVar represents an environment variable present in
                    a Container.
                  properties:
                    name:
                      description: |-
                        Name of the environment variable.
                        May consist of any printable ASCII characters except '='.
                      type: string
                    value:
                      description: |-
                        Variable references $(VAR_NAME) are expanded
                        using the previously defined environment variables in the container and
                        any service environment variables. If a variable cannot be resolved,
                        the reference in the input string will be unchanged. Double $$ are reduced
                        to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                        "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                        Escaped references will never be expanded, regardless of whether the variable
                        exists or not.
                        Defaults to "".
                      type: string
                    valueFrom:
                      description: Source for the environment variable's value. Cannot
                        be used if value is not empty.
                      properties:
                        configMapKeyRef:
                          description: Selects a key of a ConfigMap.
                          properties:
                            key:
                              description: |-
                                The key to select from the ConfigMap's Data field.
                                Keys in the BinaryData field are not currently propagated to container env vars.
                              type: string
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                            optional:
                              description: Specify whether the ConfigMap or its key
                                must be defined
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                        fieldRef:
                          description: |-
                            Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                            spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                          properties:
                            apiVersion:
                              description: Version of the schema the FieldPath is
                                written in terms of, defaults to "v1".
                              type: string
                            fieldPath:
                              description: Path of the field to select in the specified
                                API version.
                              type: string
                          required:
                          - fieldPath
                          type: object
                          x-kubernetes-map-type: atomic
                        fileKeyRef:
                          description: |-
                            FileKeyRef selects a key of the env file.
                            Requires the EnvFiles feature gate to be enabled.
                          properties:
                            key:
                              description: |-
                                The key within the env file. An invalid key will prevent the pod from starting.
                                The keys defined within a source may consist of any printable ASCII characters except '='.
                                During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                              type: string
                            optional:
                              default: false
                              description: |-
                                Specify whether the file or its key must be defined. If the file or key
                                does not exist, then the env var is not published.
                                If optional is set to true and the specified key does not exist,
                                the environment variable will not be set in the Pod's containers.

                                If optional is set to false and the specified key does not exist,
                                an error will be returned during Pod creation.
                              type: boolean
                            path:
                              description: |-
                                The path within the volume from which to select the file.
                                Must be relative and may not contain the '..' path or start with '..'.
                              type: string
                            volumeName:
                              description: The name of the volume mount containing
                                the env file.
                              type: string
                          required:
                          - key
                          - path
                          - volumeName
                          type: object
                          x-kubernetes-map-type: atomic
                        resourceFieldRef:
                          description: |-
                            Selects a resource of the container: only resources limits and requests
                            (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                          properties:
                            containerName:
                              description: 'Container name: required for volumes,
                                optional for env vars'
                              type: string
                            divisor:
                              anyOf:
                              - type: integer
                              - type: string
                              description: Specifies the output format of the exposed
                                resources, defaults to "1"
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                            resource:
                              description: 'Required: resource to select'
                              type: string
                          required:
                          - resource
                          type: object
                          x-kubernetes-map-type: atomic
                        secretKeyRef:
                          description: Selects a key of a secret in the pod's namespace
                          properties:
                            key:
                              description: The key of the secret to select from.  Must
                                be a valid secret key.
                              type: string
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                            optional:
                              description: Specify whether the Secret or its key must
                                be defined
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                  required:
                  - name
                  type: object
                type: array
              envFrom:
                items:
                  description: EnvFromSource represents the source of a set of ConfigMaps
                    or Secrets
                  properties:
                    configMapRef:
                      description: The ConfigMap to select from
                      properties:
                        name:
                          default: ""
                          description: |-
                            Name of the referent.
                            This field is effectively required, but due to backwards compatibility is
                            allowed to be empty. Instances of this type with an empty value here are
                            almost certainly wrong.
                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                          type: string
                        optional:
                          description: Specify whether the ConfigMap must be defined
                          type: boolean
                      type: object
                      x-kubernetes-map-type: atomic
                    prefix:
                      description: |-
                        Optional text to prepend to the name of each environment variable.
                        May consist of any printable ASCII characters except '='.
                      type: string
                    secretRef:
                      description: The Secret to select from
                      properties:
                        name:
                          default: ""
                          description: |-
                            Name of the referent.
                            This field is effectively required, but due to backwards compatibility is
                            allowed to be empty. Instances of this type with an empty value here are
                            almost certainly wrong.
                            More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                          type: string
                        optional:
                          description: Specify whether the Secret must be defined
                          type: boolean
                      type: object
                      x-kubernetes-map-type: atomic
                  type: object
                type: array
              environment:
                description: Reference names another object, which must be in the
                  referrer's namespace.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              functionTimeout:
                default: 60
                description: |-
                  FunctionTimeout bounds, in seconds, the wait for the response's headers,
                  and then the silence between its bytes. The default is 60.
                type: integer
              idletimeout:
                description: IdleTimeout is how many seconds an unused instance lives.
                  The default is 120.
                type: integer
              invocation:
                description: InvocationConfig says how a function's asynchronous calls
                  are delivered. A change applies to those that wait.
                properties:
                  maxAge:
                    description: MaxAge is how long after it was accepted a call may
                      still begin. The default is 6h.
                    type: string
                  onFailure:
                    description: Destination is either a function or a topic.
                    properties:
                      function:
                        description: FunctionReference names the function, in the
                          trigger's namespace, to call.
                        properties:
                          alias:
                            type: string
                          functionweights:
                            additionalProperties:
                              type: integer
                            description: FunctionWeights shares a route's requests
                              in percent. Each key is NAME, NAME:VERSION or NAME:ALIAS.
                            type: object
                          name:
                            type: string
                          type:
                            description: Type is name or function-weights. The default
                              follows from what is set.
                            type: string
                          version:
                            description: Version pins the trigger to the FunctionVersion
                              of this name, and Alias to a FunctionAlias.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      topic:
                        description: TopicReference names a built-in topic, or one
                          of a broker that the server is set up with.
                        properties:
                          messageQueueType:
                            description: MessageQueueType is statestore by default.
                            type: string
                          topic:
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  onSuccess:
                    description: OnSuccess and OnFailure are sent the call's result.
                    properties:
                      function:
                        description: FunctionReference names the function, in the
                          trigger's namespace, to call.
                        properties:
                          alias:
                            type: string
                          functionweights:
                            additionalProperties:
                              type: integer
                            description: FunctionWeights shares a route's requests
                              in percent. Each key is NAME, NAME:VERSION or NAME:ALIAS.
                            type: object
                          name:
                            type: string
                          type:
                            description: Type is name or function-weights. The default
                              follows from what is set.
                            type: string
                          version:
                            description: Version pins the trigger to the FunctionVersion
                              of this name, and Alias to a FunctionAlias.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      topic:
                        description: TopicReference names a built-in topic, or one
                          of a broker that the server is set up with.
                        properties:
                          messageQueueType:
                            description: MessageQueueType is statestore by default.
                            type: string
                          topic:
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  parallelism:
                    description: Parallelism is how many calls run at once. The default
                      is 32. It is Stoke's addition.
                    type: integer
                  retry:
                    description: RetryPolicy says how often a call that fails is tried,
                      and when.
                    properties:
                      backoffBase:
                        description: The pause doubles from BackoffBase (1s) to BackoffCap
                          (5m).
                        type: string
                      backoffCap:
                        type: string
                      jitter:
                        description: Jitter takes up to half off each pause, at random.
                          The default is true.
                        type: boolean
                      maxAttempts:
                        description: MaxAttempts counts the first. The default is
                          3.
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              onceOnly:
                description: OnceOnly gives every request an instance of its own.
                type: boolean
              package:
                description: FunctionPackage is a function's code.
                properties:
                  functionName:
                    description: FunctionName is the entry point, in the form that
                      the runtime takes.
                    type: string
                  packageref:
                    description: |-
                      PackageRef names a package. A function follows the package's current
                      contents, whatever ResourceVersion says.
                    properties:
                      name:
                        type: string
                      namespace:
                        type: string
                      resourceversion:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              podspec:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              provisionedConcurrency:
                description: ProvisionedConcurrency keeps instances loaded.
                properties:
                  target:
                    description: Target is how many, as with MinScale.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              requestsPerPod:
                default: 1
                description: RequestsPerPod is how many requests an instance takes
                  at once. The default is 1.
                type: integer
              resources:
                description: ResourceRequirements describes the compute resource requirements.
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims,
                      that are used by this container.

                      This field depends on the
                      DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: |-
                            Name must match the name of one entry in pod.spec.resourceClaims of
                            the Pod where this field is used. It makes that resource available
                            inside a container.
                          type: string
                        request:
                          description: |-
                            Request is the name chosen for a request in the referenced claim.
                            If empty, everything from the claim is made available, otherwise
                            only the result of this request.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Limits describes the maximum amount of compute resources allowed.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Requests describes the minimum amount of compute resources required.
                      If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                      otherwise to an implementation-defined value. Requests cannot exceed Limits.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                type: object
              retainPods:
                description: RetainPods is how many instances are kept however long
                  they are idle.
                type: integer
              secrets:
                items:
                  description: Mount names a Secret or ConfigMap whose keys a function
                    reads as files.
                  properties:
                    mountPath:
                      description: MountPath is where they are, below /secrets or
                        /configs. The default is NAMESPACE/NAME.
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              streaming:
                description: Streaming replaces FunctionTimeout with limits that suit
                  long responses.
                properties:
                  idleTimeoutSeconds:
                    description: IdleTimeoutSeconds bounds the silence between bytes.
                      The default is 60.
                    type: integer
                  maxDurationSeconds:
                    description: MaxDurationSeconds, if set, bounds the whole response.
                    type: integer
                  protocol:
                    description: Protocol is auto (the default), sse, chunked or websocket.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              versioning:
                description: Versioning says how a function's versions are released,
                  and which are kept.
                properties:
                  canary:
                    description: Canary has a new version take the calls over in steps.
                      It is Stoke's addition.
                    properties:
                      duration:
                        description: Duration is the least that a step lasts. The
                          default is 2m.
                        type: string
                      failurethreshold:
                        description: FailureThreshold is the percentage of a step's
                          calls that may fail. The default is 10.
                        type: integer
                      from:
                        description: From, if set, limits it to the release that replaces
                          the version of this name.
                        type: string
                      minrequests:
                        description: MinRequests is how many calls a step waits for.
                          The default is 10. It is Stoke's addition.
                        type: integer
                      weightincrement:
                        description: WeightIncrement is the percentage of calls that
                          each step moves. The default is 20.
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  mode:
                    description: Mode is auto (the default) or manual.
                    type: string
                  retain:
                    description: Retain is how many of the newest versions are kept,
                      beside those that something points at. The default is 10.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: FunctionStatus says which version of a function serves, and
              why.
            properties:
              canary:
                description: Canary is set while a new version takes some of the calls,
                  and after it was rolled back.
                properties:
                  message:
                    description: Message gives the counts of the step, or of the one
                      that ended it.
                    type: string
                  status:
                    type: string
                  version:
                    description: Version names the new one.
                    type: string
                  weight:
                    description: Weight is the percentage of calls that the new code
                      gets.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              latestVersion:
                description: |-
                  LatestVersion names the version that the spec asks for. It differs from
                  Version during a trial load or a canary, and after one that failed.
                type: string
              observedEnvironmentGeneration:
                format: int64
                type: integer
              observedPackageDigest:
                description: ObservedPackageDigest is that package's contentHash,
                  which a build changes within a generation.
                type: string
              observedPackageGeneration:
                description: |-
                  The generations of the package and the environment that the Ready
                  condition takes into account.
                format: int64
                type: integer
              observedValues:
                additionalProperties:
                  type: string
                description: |-
                  ObservedValues are the resource versions of the Secrets and ConfigMaps that the
                  condition takes into account, by KIND/NAME.
                type: object
              version:
                description: Version names the FunctionVersion that serves.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
