---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: workflowruns.fission.io
spec:
  group: fission.io
  names:
    categories:
    - stoke
    kind: WorkflowRun
    listKind: WorkflowRunList
    plural: workflowruns
    shortNames:
    - wfr
    singular: workflowrun
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workflowRef
      name: Workflow
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.errorType
      name: Error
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
        description: |-
          WorkflowRun asks for one run of a workflow, and shows how the run is doing. The run's id is the object's name.
          Runs that are started in any other way have no such object.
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
            description: WorkflowRunSpec names a workflow and its input. It cannot
              change.
            properties:
              input:
                description: Input is any JSON of up to 256 KiB.
                x-kubernetes-preserve-unknown-fields: true
              workflowGeneration:
                description: WorkflowGeneration, if set, is the generation that the
                  Workflow must have. Otherwise the run fails without starting.
                format: int64
                type: integer
              workflowRef:
                description: WorkflowRef is the name of a Workflow, or of a function
                  whose code is a workflow.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: a run cannot change; create another run
                  rule: self == oldSelf
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: WorkflowRunStatus shows how a run is doing.
            properties:
              activeStates:
                description: ActiveStates lists the states, or the steps, that have
                  begun and have not ended.
                items:
                  type: string
                type: array
              cause:
                description: Cause describes that error as JSON. It is cut off after
                  1024 bytes.
                type: string
              conditions:
                description: Conditions are Accepted and Ready. Both are true once
                  the run has started, however it ends.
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
              errorType:
                description: ErrorType is the type of the error that ended the run.
                type: string
              finishedAt:
                format: date-time
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  the status describes.
                format: int64
                type: integer
              output:
                description: Output is the run's result, unless that is larger than
                  64 KiB.
                x-kubernetes-preserve-unknown-fields: true
              outputRef:
                description: OutputRef is set in place of a larger output. It is the
                  path at which Stoke's API serves the run.
                type: string
              phase:
                description: Phase is Pending, Running, Succeeded, Failed, Cancelled
                  or TimedOut.
                type: string
              recentEvents:
                description: RecentEvents are the last 20 events of the run's history.
                items:
                  description: RecentRunEvent is a short form of an event of a run's
                    history.
                  properties:
                    at:
                      format: date-time
                      type: string
                    attempt:
                      type: integer
                    note:
                      description: Note is the type of the event's error, if it has
                        an error.
                      type: string
                    seq:
                      type: integer
                    state:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              startedAt:
                format: date-time
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
