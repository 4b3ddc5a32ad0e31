---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: functionaliases.fission.io
spec:
  group: fission.io
  names:
    categories:
    - stoke
    kind: FunctionAlias
    listKind: FunctionAliasList
    plural: functionaliases
    singular: functionalias
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.functionName
      name: Function
      type: string
    - jsonPath: .status.resolvedVersion
      name: Version
      type: string
    - jsonPath: .status.weight
      name: Weight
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
          FunctionAlias is a name, such as prod, that points to one version of a function. An alias can also split calls
          between two versions.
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
            description: FunctionAliasSpec selects the versions that an alias points
              to.
            properties:
              functionName:
                description: FunctionName is the name of the function, which must
                  be in the alias's namespace.
                type: string
              packageDigest:
                description: |-
                  PackageDigest selects the newest released version whose code has this digest. Set either version or
                  packageDigest.
                type: string
              secondaryVersion:
                description: |-
                  SecondaryVersion is the name or the number of the FunctionVersion that gets the remaining calls. It is required
                  if weight is less than 100.
                type: string
              version:
                description: |-
                  Version is the name or the number of the FunctionVersion that the alias points to. Set either version or
                  packageDigest.
                type: string
              weight:
                description: |-
                  Weight is the percentage of calls that go to the version selected by version or packageDigest. The remaining
                  calls go to secondaryVersion. The default is 100.
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: |-
              FunctionAliasStatus shows where an alias sends calls now. If the spec names a version that cannot take calls,
              the alias keeps the versions and the weight that it had.
            properties:
              conditions:
                description: Conditions holds the Ready condition, which is true when
                  the current spec is in effect.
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
              previousVersion:
                description: |-
                  PreviousVersion is the version that a rollback of the alias restores. It is normally the version that the alias
                  pointed to before resolvedVersion.
                type: string
              resolvedVersion:
                description: ResolvedVersion is the name of the FunctionVersion that
                  the alias points to.
                type: string
              secondaryVersion:
                description: SecondaryVersion is the name of the FunctionVersion that
                  gets the remaining calls.
                type: string
              weight:
                description: Weight is the percentage of calls that go to resolvedVersion.
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
