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
        description: CanaryConfig moves a route's requests from one function to another
          in steps, and back if too many fail.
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
            description: CanaryConfigSpec describes a canary. A change to it starts
              one that has ended anew.
            properties:
              duration:
                description: Duration is the least that a step lasts. The default
                  is 2m.
                type: string
              failureType:
                description: 'FailureType is status-code: a failure is a 5xx, or an
                  answer that broke off.'
                type: string
              failurethreshold:
                description: FailureThreshold is the percentage of a step's calls
                  that may fail. The default is 10.
                type: integer
              minrequests:
                description: MinRequests is how many calls a step waits for. The default
                  is 10. It is Stoke's addition.
                type: integer
              newfunction:
                description: NewFunction and OldFunction are each NAME, NAME:VERSION
                  or NAME:ALIAS.
                type: string
              oldfunction:
                type: string
              trigger:
                description: Trigger names the route, whose functionref the canary
                  rewrites.
                type: string
              weightincrement:
                description: WeightIncrement is the percentage of calls that each
                  step moves. The default is 20.
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: CanaryConfigStatus is also the canary's memory, from which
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
              message:
                description: Message gives the counts of the step, or of the one that
                  ended it.
                type: string
              observedGeneration:
                format: int64
                type: integer
              status:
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
