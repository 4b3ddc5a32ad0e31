---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: environments.fission.io
spec:
  group: fission.io
  names:
    categories:
    - stoke
    kind: Environment
    listKind: EnvironmentList
    plural: environments
    singular: environment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.runtime.image
      name: Image
      type: string
    - jsonPath: .spec.poolsize
      name: Poolsize
      type: integer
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
        description: |-
          Environment is a language runtime for functions. Stoke keeps a pool of warm runtimes for each environment. A
          warm runtime has already started, so a function can be loaded into it quickly.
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
            description: EnvironmentSpec describes an environment's runtime, its builder
              and its pool.
            properties:
              allowAccessToExternalNetwork:
                description: AllowAccessToExternalNetwork is a setting for Fission
                  with Istio. Stoke accepts it, but it has no effect.
                type: boolean
              allowedFunctionsPerContainer:
                description: |-
                  AllowedFunctionsPerContainer is single (the default) or infinite. It is accepted for compatibility with Fission,
                  and has no effect: a runtime always loads a single function.
                type: string
              builder:
                description: Builder is the program that builds source archives into
                  deployment archives.
                properties:
                  command:
                    description: Command is the command that runs a build. A package
                      can override it with buildcmd.
                    type: string
                  container:
                    description: |-
                      Container overrides settings of the builder's container. On a single machine, only its environment variables
                      have an effect.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  image:
                    description: Image is the container image in which builds run.
                    type: string
                  podspec:
                    description: PodSpec is merged into the pod of each build. It
                      has an effect only on Kubernetes.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              imagepullsecret:
                description: |-
                  ImagePullSecret is the name of the Secret for pulling the runtime's and the builder's images. It has an effect
                  only on Kubernetes.
                type: string
              keeparchive:
                description: KeepArchive, if true, passes a zip archive to the runtime
                  without unpacking it.
                type: boolean
              poolsize:
                default: 3
                description: Poolsize is the number of warm runtimes to keep while
                  any function uses the environment. The default is 3.
                type: integer
              resources:
                description: Resources are the CPU and memory requests and limits
                  of each runtime. A function can override them.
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
              runtime:
                description: Runtime is the program that loads a function's code and
                  serves the function's requests.
                properties:
                  container:
                    description: |-
                      Container overrides settings of the runtime's container, such as its command, arguments and environment
                      variables.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  image:
                    description: Image is the runtime's container image. It is required
                      unless container has a command.
                    type: string
                  podspec:
                    description: PodSpec is merged into the pod of each runtime. It
                      has an effect only on Kubernetes.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              terminationGracePeriod:
                default: 90
                description: |-
                  TerminationGracePeriod is how many seconds an instance has to exit after SIGTERM, before it is killed. The
                  default is 90.
                type: integer
              version:
                default: 3
                description: |-
                  Version is the version of the protocol that the runtime speaks. Version 1 loads a single file. Versions 2 and 3
                  load archives, and accept an entry point. The default is 3.
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: EnvironmentStatus shows whether an environment's runtimes
              can start.
            properties:
              conditions:
                description: |-
                  Conditions holds the Ready condition. If runtimes fail to start, Ready is false and its message gives the
                  reason.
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
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
