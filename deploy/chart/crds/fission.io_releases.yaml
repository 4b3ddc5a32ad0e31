---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: releases.fission.io
spec:
  group: fission.io
  names:
    categories:
    - stoke
    kind: Release
    listKind: ReleaseList
    plural: releases
    singular: release
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.token
      name: Token
      type: string
    - jsonPath: .spec.commit
      name: Commit
      priority: 1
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
          Release is a set of changes to other resources, which the server makes all together or not at all.
          The server builds the new code and loads it as a trial before it changes anything that serves.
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
            description: ReleaseSpec describes what a release changes. Editing it
              has no effect once the release has begun.
            properties:
              changes:
                description: |-
                  Changes lists the changes to make. Stoke's API moves them into the record named by request, because they
                  may be large and may hold secrets.
                items:
                  description: Change is one change to one object.
                  properties:
                    action:
                      description: Action is replace (the default), create, update,
                        set, declare or delete.
                      type: string
                    fields:
                      description: |-
                        Fields lists the fields to take from object, such as spec.requireToken or spec.env[MODE]. A listed field that
                        object lacks is cleared. Only update, set and declare take fields.
                      items:
                        type: string
                      type: array
                    object:
                      description: Object is the wanted object, with its kind and
                        its name. Its namespace is the release's by default.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    unlessWorkflow:
                      description: UnlessWorkflow marks a new route that nobody has
                        asked for. It is left out if its function's code is a workflow.
                      type: boolean
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              commit:
                description: Commit records the git commit that the release was made
                  from.
                type: string
              deleteState:
                description: DeleteState, if true, lets the release delete functions
                  whose keyspaces hold data. That data is then deleted too.
                type: boolean
              lenient:
                description: |-
                  Lenient, if true, also stores objects that cannot take effect yet. Only functions that already serve are then
                  built and tried first.
                type: boolean
              number:
                description: Number is the release's position among the releases of
                  its subject. The server sets it.
                type: integer
              prune:
                description: Prune, if true, deletes the objects that the subject's
                  earlier releases declared and this release does not.
                type: boolean
              request:
                description: Request locates the release as it was submitted, with
                  its changes. The server sets it.
                properties:
                  key:
                    format: byte
                    type: string
                  sum:
                    type: string
                type: object
              rollback:
                description: Rollback, if set, makes the release restore an earlier
                  state of its subject. It cannot be combined with changes.
                properties:
                  to:
                    description: |-
                      To is the number of a project's release, or the name or number of a function's version.
                      If it is empty, the server sets it so as to go back one release.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              stage:
                description: Stage records the stage of the project that the release
                  was made for.
                type: string
              subject:
                description: |-
                  Subject names what is released: a project, or function.NAME for one function. The releases of a subject
                  are numbered, run in order, and form the history that a rollback goes back in.
                type: string
              submittedAt:
                description: SubmittedAt is when the server accepted the release.
                  The server sets it.
                format: date-time
                type: string
              token:
                description: Token is the name of the token that submitted the release.
                  The server sets it.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: ReleaseStatus shows the progress and the outcome of a release.
              A restarted server resumes the release from this status.
            properties:
              build:
                description: Build shows the build that the release waits for, or
                  the build that failed.
                properties:
                  log:
                    description: Log is the last 64 KiB of the build's output.
                    type: string
                  package:
                    description: Package is the name of the package that is built.
                    type: string
                type: object
              canary:
                description: Canary shows the canary that the release waits for.
                properties:
                  message:
                    description: |-
                      Message gives the counts of calls and failures in the current step. After the canary has ended, it gives the
                      counts of the last step, or the reason why the canary stopped.
                    type: string
                  status:
                    description: Status is pending while the canary runs, and then
                      succeeded, failed or aborted.
                    type: string
                  version:
                    description: Version is the name of the new FunctionVersion.
                    type: string
                  weight:
                    description: Weight is the percentage of calls that the new code
                      gets.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              changeCount:
                description: ChangeCount is the number of objects that the release
                  creates, updates or deletes.
                type: integer
              conditions:
                description: |-
                  Conditions holds the Ready condition. It is true if the release has succeeded. If it is false, its message says why
                  the release failed.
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
              finishedAt:
                description: FinishedAt is when the release reached its final phase.
                format: date-time
                type: string
              journal:
                description: Journal locates the record of each object's state before
                  and after the release. It is set when the switch begins.
                properties:
                  key:
                    format: byte
                    type: string
                  sum:
                    type: string
                type: object
              objects:
                description: |-
                  Objects lists what the release does to each object. A large release lists only the first 200 objects, and puts
                  changed objects first.
                items:
                  description: ReleasedObject describes what a release does to one
                    object.
                  properties:
                    effect:
                      description: Effect is created, updated, deleted or unchanged.
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    previousVersion:
                      description: PreviousVersion is the version of a function that
                        served when the release began.
                      type: string
                    runs:
                      description: Runs says what Stoke chose to run in a function's
                        code, and why. It is set if the release has loaded the function.
                      type: string
                  type: object
                type: array
              phase:
                description: Phase is Queued, Building, Loading, Switching, Canary
                  or Undoing, and finally Succeeded, Unchanged or Failed.
                type: string
              spansNamespaces:
                description: |-
                  SpansNamespaces is true if the release changes objects outside its own namespace.
                  A token that is limited to one namespace sees only the phase of such a release.
                type: boolean
              warnings:
                description: Warnings lists problems that did not stop the release.
                items:
                  type: string
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
