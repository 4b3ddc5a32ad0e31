---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: packages.fission.io
spec:
  group: fission.io
  names:
    categories:
    - stoke
    kind: Package
    listKind: PackageList
    plural: packages
    shortNames:
    - pkg
    singular: package
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.environment.name
      name: Environment
      type: string
    - jsonPath: .status.buildstatus
      name: Build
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
        description: Package is code that one or more functions run.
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
            description: PackageSpec says where a package's code is. The source is
              built if there is no deployment.
            properties:
              buildcmd:
                type: string
              deployment:
                description: Archive is a zip, a gzipped tar or a single file of code,
                  given inline or by URL.
                properties:
                  checksum:
                    description: Checksum, if set, is checked when the archive is
                      read.
                    properties:
                      sum:
                        type: string
                      type:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  filename:
                    description: |-
                      Filename is the name that a single file had, which error messages use.
                      It is Stoke's addition.
                    type: string
                  literal:
                    format: byte
                    type: string
                  oci:
                    description: OCIArchive is code inside a container image.
                    properties:
                      digest:
                        type: string
                      image:
                        type: string
                      imagePullSecrets:
                        items:
                          description: |-
                            LocalObjectReference contains enough information to let you locate the
                            referenced object inside the same namespace.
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
                          type: object
                          x-kubernetes-map-type: atomic
                        type: array
                      subPath:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type:
                    description: Type is literal, url or oci. The default follows
                      from the field that is set.
                    type: string
                  url:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
              source:
                description: Archive is a zip, a gzipped tar or a single file of code,
                  given inline or by URL.
                properties:
                  checksum:
                    description: Checksum, if set, is checked when the archive is
                      read.
                    properties:
                      sum:
                        type: string
                      type:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  filename:
                    description: |-
                      Filename is the name that a single file had, which error messages use.
                      It is Stoke's addition.
                    type: string
                  literal:
                    format: byte
                    type: string
                  oci:
                    description: OCIArchive is code inside a container image.
                    properties:
                      digest:
                        type: string
                      image:
                        type: string
                      imagePullSecrets:
                        items:
                          description: |-
                            LocalObjectReference contains enough information to let you locate the
                            referenced object inside the same namespace.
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
                          type: object
                          x-kubernetes-map-type: atomic
                        type: array
                      subPath:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type:
                    description: Type is literal, url or oci. The default follows
                      from the field that is set.
                    type: string
                  url:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: PackageStatus says whether a package can run, and which bytes
              it stands for.
            properties:
              buildKey:
                type: string
              buildlog:
                type: string
              buildstatus:
                type: string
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
              contentHash:
                description: ContentHash is "sha256:" and the digest of the deployment
                  archive, or of what the build made.
                type: string
              lastUpdateTimestamp:
                format: date-time
                type: string
              observedEnvironmentGeneration:
                description: ObservedEnvironmentGeneration is that of the environment
                  that BuildKey takes into account.
                format: int64
                type: integer
              sourceHash:
                description: |-
                  SourceHash is the same for a source that is built, and BuildKey stands for
                  that and its builder together. They are Stoke's additions.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
