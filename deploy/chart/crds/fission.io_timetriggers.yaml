---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: timetriggers.fission.io
spec:
  group: fission.io
  names:
    categories:
    - stoke
    kind: TimeTrigger
    listKind: TimeTriggerList
    plural: timetriggers
    shortNames:
    - tt
    singular: timetrigger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cron
      name: Cron
      type: string
    - jsonPath: .spec.functionref.name
      name: Function
      type: string
    - jsonPath: .status.lastRun.result
      name: Last
      type: string
    - jsonPath: .status.nextRun
      name: Next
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
        description: 'TimeTrigger is a timer: it calls a function on a schedule.'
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
            description: TimeTriggerSpec describes a timer. Overlap, Deadline and
              MaxRetries are Stoke's additions.
            properties:
              cron:
                description: |-
                  Cron is five fields, six with seconds first, or a word such as @daily or "@every 90s".
                  CRON_TZ=ZONE may come first; without it the zone is the server's.
                type: string
              deadline:
                description: Deadline is how late a firing may begin. The default
                  is 1h.
                type: string
              functionref:
                description: FunctionReference names the function, in the trigger's
                  namespace, to call.
                properties:
                  alias:
                    type: string
                  functionweights:
                    additionalProperties:
                      type: integer
                    description: FunctionWeights shares a route's requests in percent.
                      Each key is NAME, NAME:VERSION or NAME:ALIAS.
                    type: object
                  name:
                    type: string
                  type:
                    description: Type is name or function-weights. The default follows
                      from what is set.
                    type: string
                  version:
                    description: Version pins the trigger to the FunctionVersion of
                      this name, and Alias to a FunctionAlias.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              maxRetries:
                description: MaxRetries is how many more times a firing that fails
                  is tried.
                type: integer
              method:
                description: Method is POST by default.
                type: string
              overlap:
                description: Overlap is allow (the default), skip or wait.
                type: string
              subpath:
                description: Subpath is the path that the function sees, with any
                  query. The default is /.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: TimeTriggerStatus is also the timer's memory, from which
              a restarted server goes on.
            properties:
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
              lastRun:
                description: FiringResult is a firing that has ended.
                properties:
                  id:
                    description: ID is NAME@TIME, with a suffix for a run by hand.
                    type: string
                  message:
                    type: string
                  result:
                    type: string
                  time:
                    format: date-time
                    type: string
                type: object
              nextRun:
                description: NextRun is when ObservedCron is next due.
                format: date-time
                type: string
              observedCron:
                type: string
              pending:
                description: Pending are the firings that have not ended, oldest first.
                items:
                  description: Firing is one time that a timer was due, or was run
                    by hand.
                  properties:
                    id:
                      description: ID is NAME@TIME, with a suffix for a run by hand.
                      type: string
                    time:
                      format: date-time
                      type: string
                  type: object
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
