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
        description: TimeTrigger is a timer, which calls a function on a cron schedule.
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
              TimeTriggerSpec describes when a timer fires and what it calls. Fission does not have the overlap, deadline and
              maxRetries fields.
            properties:
              cron:
                description: |-
                  Cron is the schedule. It is a cron expression of five fields, or of six fields with the seconds first, or a
                  shorthand such as @daily or "@every 90s". It may begin with CRON_TZ=ZONE. Otherwise the server's time zone
                  applies.
                type: string
              deadline:
                description: |-
                  Deadline is how long after its due time a firing may still start, for example after server downtime. The default
                  is 1h.
                type: string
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
              maxRetries:
                description: MaxRetries is how many times a failed firing is retried.
                  The default is 0.
                type: integer
              method:
                description: Method is the HTTP method of the request that the function
                  gets. The default is POST.
                type: string
              overlap:
                description: |-
                  Overlap sets what happens when the timer is due while an earlier firing is still running. With allow (the
                  default), both run. With skip, the new firing is dropped. With wait, the new firing starts after the earlier
                  firing ends.
                type: string
              subpath:
                description: Subpath is the path of the request that the function
                  gets, and may include a query. The default is /.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: |-
              TimeTriggerStatus shows a timer's next, current and last firings. A restarted server resumes the timer from this
              status.
            properties:
              conditions:
                description: Conditions holds the Ready condition, which is true when
                  the timer is valid and its function can be called.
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
                description: LastRun is the result of the firing that most recently
                  ended, or was skipped or missed.
                properties:
                  id:
                    description: ID identifies the firing, as TIMER@TIME. The ID of
                      a manual run also has a random suffix.
                    type: string
                  message:
                    description: Message explains why the firing did not succeed.
                    type: string
                  result:
                    description: Result is Succeeded, Failed, Skipped or Missed.
                    type: string
                  time:
                    description: Time is when the firing was due, or when the manual
                      run was requested.
                    format: date-time
                    type: string
                type: object
              nextRun:
                description: NextRun is the time at which the timer is next due.
                format: date-time
                type: string
              observedCron:
                description: ObservedCron is the schedule from which nextRun was computed.
                type: string
              pending:
                description: Pending lists the firings that are running or waiting
                  to run, oldest first.
                items:
                  description: Firing is one run of a timer, either scheduled or started
                    manually.
                  properties:
                    id:
                      description: ID identifies the firing, as TIMER@TIME. The ID
                        of a manual run also has a random suffix.
                      type: string
                    time:
                      description: Time is when the firing was due, or when the manual
                        run was requested.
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
