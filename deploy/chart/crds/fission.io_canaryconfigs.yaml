---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: canaryconfigs.fission.io
spec:
  group: fission.io
  names:
    categories:
    - stoke
    kind: CanaryConfig
    listKind: CanaryConfigList
    plural: canaryconfigs
    singular: canaryconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.trigger
      name: Route
      type: string
    - jsonPath: .spec.newfunction
      name: New
      type: string
    - jsonPath: .status.weight
      name: Weight
      type: integer
    - jsonPath: .status.status
      name: Status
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
          CanaryConfig is a canary release on one route. It moves the route's requests from an old function to a new
          function in steps. If too many calls to the new function fail, it moves all requests back.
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
              CanaryConfigSpec describes a canary release. Changing the spec of a canary that has ended starts the canary
              again.
            properties:
              duration:
                description: Duration is the minimum length of each step. The default
                  is 2m.
                type: string
              failureType:
                description: |-
                  FailureType must be status-code, which is the default. A call fails if its response is a 5xx or is cut off. A
                  4xx counts as a failure only if the new function returns 4xx more often than the old function.
                type: string
              failurethreshold:
                description: |-
                  FailureThreshold is the percentage of calls to the new code that may fail during a step. If more fail, the
                  canary is rolled back. The default is 10.
                type: integer
              minrequests:
                description: |-
                  MinRequests is how many calls the new code must get before a step can end. The default is 10. Fission does not
                  have this field.
                type: integer
              newfunction:
                description: NewFunction is the function that requests are moved to,
                  written as NAME, NAME:VERSION or NAME:ALIAS.
                type: string
              oldfunction:
                description: OldFunction is the function that the route calls now,
                  written as NAME, NAME:VERSION or NAME:ALIAS.
                type: string
              trigger:
                description: Trigger is the name of the route (an HTTPTrigger). The
                  canary rewrites the route's functionref at each step.
                type: string
              weightincrement:
                description: WeightIncrement is the percentage of all calls that each
                  step moves to the new code. The default is 20.
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: |-
              CanaryConfigStatus shows the progress of a canary release. A restarted server resumes the canary from this
              status.
            properties:
              conditions:
                description: Conditions holds the Ready condition, which is true when
                  the route's weights match this status.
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
              message:
                description: |-
                  Message gives the counts of calls and failures in the current step. After the canary has ended, it gives the
                  counts of the last step, or the reason why the canary stopped.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status is based on.
                format: int64
                type: integer
              status:
                description: Status is pending while the canary runs, and then succeeded,
                  failed or aborted.
                type: string
              weight:
                description: Weight is the percentage of calls that the new code gets.
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
