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
        description: |-
          Package holds the code of one or more functions. The code is either ready to run, or is source code that Stoke
          builds.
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
              PackageSpec describes where a package's code is. If it has a source archive and no deployment archive, the
              source is built.
            properties:
              buildcmd:
                description: |-
                  BuildCommand is the command that builds the source archive. The default is the command of the environment's
                  builder.
                type: string
              deployment:
                description: Deployment is an archive of code that is ready to run.
                properties:
                  checksum:
                    description: Checksum, if set, is the SHA-256 that the archive
                      must have.
                    properties:
                      sum:
                        description: Sum is the archive's SHA-256, as 64 hex digits.
                        type: string
                      type:
                        description: Type must be sha256, which is the default.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  filename:
                    description: |-
                      Filename is the original name of the file, if the archive is a single file of code. Error messages use this
                      name. Fission does not have this field.
                    type: string
                  literal:
                    description: Literal is the content of the archive, in base64.
                    format: byte
                    type: string
                  oci:
                    description: |-
                      OCI names a container image that holds the code. Stoke does not support this, and gives the package the status
                      Unsupported.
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
                    description: Type is literal, url or oci. By default it is inferred
                      from which of those three fields is set.
                    type: string
                  url:
                    description: URL is the http or https URL to download the archive
                      from, or the stoke://archives/ URL of an uploaded archive.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              environment:
                description: Environment names the Environment that the code is for.
                  That environment's builder builds the source archive.
                properties:
                  name:
                    description: Name is the name of the object that is referred to.
                    type: string
                  namespace:
                    description: Namespace must be the namespace of the object that
                      holds this reference, which is the default.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              source:
                description: Source is an archive of source code to build. It is not
                  built if deployment is also set.
                properties:
                  checksum:
                    description: Checksum, if set, is the SHA-256 that the archive
                      must have.
                    properties:
                      sum:
                        description: Sum is the archive's SHA-256, as 64 hex digits.
                        type: string
                      type:
                        description: Type must be sha256, which is the default.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  filename:
                    description: |-
                      Filename is the original name of the file, if the archive is a single file of code. Error messages use this
                      name. Fission does not have this field.
                    type: string
                  literal:
                    description: Literal is the content of the archive, in base64.
                    format: byte
                    type: string
                  oci:
                    description: |-
                      OCI names a container image that holds the code. Stoke does not support this, and gives the package the status
                      Unsupported.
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
                    description: Type is literal, url or oci. By default it is inferred
                      from which of those three fields is set.
                    type: string
                  url:
                    description: URL is the http or https URL to download the archive
                      from, or the stoke://archives/ URL of an uploaded archive.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: PackageStatus shows whether a package is ready to run, and
              identifies its code.
            properties:
              buildKey:
                description: |-
                  BuildKey is a hash of the build's inputs, which are the source archive and the builder's settings. When the key
                  changes, the package is built again. Fission does not have this field.
                type: string
              buildlog:
                description: BuildLog is the last 64 KiB of the build's output, or
                  the reason why the archive could not be used.
                type: string
              buildstatus:
                description: BuildStatus is pending, running, succeeded or failed,
                  or none if the package needs no build.
                type: string
              conditions:
                description: Conditions holds the Ready condition, which is true when
                  the package's code is stored and ready to run.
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
                description: |-
                  ContentHash identifies the runnable code. It is "sha256:" followed by the SHA-256 of the deployment archive, or
                  of the build's output.
                type: string
              lastUpdateTimestamp:
                description: LastUpdateTimestamp is the time at which the Ready condition
                  last changed.
                format: date-time
                type: string
              observedEnvironmentGeneration:
                description: ObservedEnvironmentGeneration is the generation of the
                  package's Environment that buildKey is based on.
                format: int64
                type: integer
              sourceHash:
                description: |-
                  SourceHash is "sha256:" followed by the SHA-256 of the source archive, if the package is built from source.
                  Fission does not have this field.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
