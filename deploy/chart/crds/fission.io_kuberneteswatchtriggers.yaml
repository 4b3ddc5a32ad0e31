---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: kuberneteswatchtriggers.fission.io
spec:
  group: fission.io
  names:
    categories:
    - stoke
    kind: KubernetesWatchTrigger
    listKind: KubernetesWatchTriggerList
    plural: kuberneteswatchtriggers
    singular: kuberneteswatchtrigger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.functionref.name
      name: Function
      type: string
    - jsonPath: .status.lag
      name: Lag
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
          KubernetesWatchTrigger is a watch, which calls a function whenever an object of a given kind is added, modified
          or deleted.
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
            description: KubernetesWatchTriggerSpec describes the objects to watch,
              and the function that handles their changes.
            properties:
              functionref:
                description: FunctionReference names the function to call. The function
                  must be in the same namespace.
                properties:
                  alias:
                    description: |-
                      Alias, if set, is the name of the FunctionAlias that selects the version to call. It cannot be combined with
                      version.
                    type: string
                  functionweights:
                    additionalProperties:
                      type: integer
                    description: |-
                      FunctionWeights splits a route's requests between functions. Each key is a function's NAME, NAME:VERSION or
                      NAME:ALIAS. Each value is a percentage, and the values must add up to 100. Only a route can use this field.
                    type: object
                  name:
                    description: Name is the name of the function to call.
                    type: string
                  type:
                    description: |-
                      Type is name to call one function, or function-weights to split a route's requests between functions. The
                      default is function-weights if only functionweights is set, and name otherwise.
                    type: string
                  version:
                    description: Version, if set, is the name of the FunctionVersion
                      to call instead of the version that is serving.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              labelselector:
                additionalProperties:
                  type: string
                description: LabelSelector, if set, limits the watch to objects that
                  have all of these labels.
                type: object
              maxRetries:
                description: |-
                  MaxRetries is how many times an event is retried if the function fails. The default is 0. Fission does not have
                  this field.
                type: integer
              namespace:
                description: Namespace is the namespace to watch. It must be the trigger's
                  own namespace, which is the default.
                type: string
              type:
                description: |-
                  Type is the kind of object to watch, in the singular or the plural, and in any letter case. It may end with an
                  API group, as in deployments.apps.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: ConsumerStatus shows whether a message queue trigger or a
              watch trigger is keeping up with its events.
            properties:
              conditions:
                description: |-
                  Conditions holds the Ready condition, which is true when the trigger is reading its source and its function can
                  be called.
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
              lag:
                description: Lag is the number of events that are waiting or are being
                  handled.
                format: int64
                type: integer
              lastError:
                description: |-
                  LastError is the most recent error from delivering an event or from reading the trigger's source. It is not
                  cleared when the trigger recovers.
                type: string
              lastErrorTime:
                description: LastErrorTime is the time at which lastError occurred.
                format: date-time
                type: string
              observedSecret:
                description: ObservedSecret is the resource version of the trigger's
                  Secret that the Ready condition is based on.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
