---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: workflows.fission.io
spec:
  group: fission.io
  names:
    categories:
    - stoke
    kind: Workflow
    listKind: WorkflowList
    plural: workflows
    shortNames:
    - wf
    singular: workflow
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.startAt
      name: Start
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
        description: Workflow is a state machine whose states call functions. Each
          run keeps a copy of the workflow from when it started.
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
            description: WorkflowSpec describes the states of a workflow. A JSON document
              passes from each state to the next.
            properties:
              defaultRetry:
                description: DefaultRetry applies to each Task that has no retry of
                  its own.
                properties:
                  backoffBase:
                    description: BackoffBase is the pause before the first retry.
                      The pause doubles for each later retry. The default is 1s.
                    type: string
                  backoffCap:
                    description: BackoffCap is the longest pause. The default is 1m,
                      or backoffBase if that is longer.
                    type: string
                  jitter:
                    description: Jitter, if true, replaces each pause by a random
                      shorter one. The default is true.
                    type: boolean
                  maxAttempts:
                    description: MaxAttempts is the number of attempts, from 1 (the
                      default) to 10. Each visit to the state counts its own attempts.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              historyRetention:
                description: HistoryRetention sets which finished runs are kept.
                properties:
                  maxAge:
                    description: MaxAge, if set, is how long a run is kept after it
                      has finished.
                    type: string
                  maxCount:
                    description: MaxCount, if set, is how many finished runs are kept.
                      The newest are kept.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              startAt:
                description: StartAt is the name of the first state.
                type: string
              states:
                additionalProperties:
                  description: WorkflowState is one state of a workflow.
                  properties:
                    branches:
                      description: Branches are the 1 to 10 branches of a Parallel,
                        or the only branch of a Map.
                      items:
                        description: WorkflowBranch is a state machine inside a Parallel
                          or a Map.
                        properties:
                          startAt:
                            description: StartAt is the name of the branch's first
                              state.
                            type: string
                          states:
                            additionalProperties:
                              description: BranchState is one state of a branch. The
                                states of a workflow have the same fields, and a few
                                more.
                              properties:
                                catch:
                                  description: Catch lists the states to go to after
                                    a Task, a Parallel or a Map has failed. The first
                                    match applies.
                                  items:
                                    description: WorkflowCatch sends one type of error
                                      to another state.
                                    properties:
                                      errorType:
                                        description: ErrorType is the type of the
                                          error, or Fission.All for any type.
                                        type: string
                                      next:
                                        description: Next is the name of the state
                                          to go to.
                                        type: string
                                      resultPath:
                                        description: ResultPath is where errorType
                                          and cause are put in the document. By default
                                          they replace the document.
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                choices:
                                  description: Choices are the rules of a Choice.
                                    The first rule that matches names the next state.
                                  items:
                                    description: ChoiceRule is one rule of a Choice.
                                      It is a test, or it has one of and, or and not.
                                    properties:
                                      and:
                                        description: And matches if all of its tests
                                          pass.
                                        items:
                                          description: ChoiceTest compares one value
                                            of the document. It has a variable and
                                            exactly one other field.
                                          properties:
                                            booleanEquals:
                                              type: boolean
                                            isNull:
                                              description: IsNull tests whether the
                                                value is null. A missing value is
                                                not null.
                                              type: boolean
                                            isPresent:
                                              description: IsPresent tests whether
                                                the value exists. A null exists.
                                              type: boolean
                                            numericEquals:
                                              x-kubernetes-preserve-unknown-fields: true
                                            numericGreaterThan:
                                              x-kubernetes-preserve-unknown-fields: true
                                            numericLessThan:
                                              x-kubernetes-preserve-unknown-fields: true
                                            stringEquals:
                                              type: string
                                            variable:
                                              description: Variable is the path of
                                                the value. If it matches several values,
                                                the test passes if it passes for any
                                                of them.
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      booleanEquals:
                                        type: boolean
                                      isNull:
                                        description: IsNull tests whether the value
                                          is null. A missing value is not null.
                                        type: boolean
                                      isPresent:
                                        description: IsPresent tests whether the value
                                          exists. A null exists.
                                        type: boolean
                                      next:
                                        description: Next is the name of the state
                                          to go to if the rule matches.
                                        type: string
                                      not:
                                        description: Not matches if its test fails.
                                        properties:
                                          booleanEquals:
                                            type: boolean
                                          isNull:
                                            description: IsNull tests whether the
                                              value is null. A missing value is not
                                              null.
                                            type: boolean
                                          isPresent:
                                            description: IsPresent tests whether the
                                              value exists. A null exists.
                                            type: boolean
                                          numericEquals:
                                            x-kubernetes-preserve-unknown-fields: true
                                          numericGreaterThan:
                                            x-kubernetes-preserve-unknown-fields: true
                                          numericLessThan:
                                            x-kubernetes-preserve-unknown-fields: true
                                          stringEquals:
                                            type: string
                                          variable:
                                            description: Variable is the path of the
                                              value. If it matches several values,
                                              the test passes if it passes for any
                                              of them.
                                            type: string
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      numericEquals:
                                        x-kubernetes-preserve-unknown-fields: true
                                      numericGreaterThan:
                                        x-kubernetes-preserve-unknown-fields: true
                                      numericLessThan:
                                        x-kubernetes-preserve-unknown-fields: true
                                      or:
                                        description: Or matches if any of its tests
                                          passes.
                                        items:
                                          description: ChoiceTest compares one value
                                            of the document. It has a variable and
                                            exactly one other field.
                                          properties:
                                            booleanEquals:
                                              type: boolean
                                            isNull:
                                              description: IsNull tests whether the
                                                value is null. A missing value is
                                                not null.
                                              type: boolean
                                            isPresent:
                                              description: IsPresent tests whether
                                                the value exists. A null exists.
                                              type: boolean
                                            numericEquals:
                                              x-kubernetes-preserve-unknown-fields: true
                                            numericGreaterThan:
                                              x-kubernetes-preserve-unknown-fields: true
                                            numericLessThan:
                                              x-kubernetes-preserve-unknown-fields: true
                                            stringEquals:
                                              type: string
                                            variable:
                                              description: Variable is the path of
                                                the value. If it matches several values,
                                                the test passes if it passes for any
                                                of them.
                                              type: string
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      stringEquals:
                                        type: string
                                      variable:
                                        description: Variable is the path of the value.
                                          If it matches several values, the test passes
                                          if it passes for any of them.
                                        type: string
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                default:
                                  description: Default is the state that follows a
                                    Choice if no rule matches.
                                  type: string
                                duration:
                                  description: Duration is how long a Wait lasts.
                                  type: string
                                end:
                                  description: End, if true, ends the workflow or
                                    the branch after this state.
                                  type: boolean
                                function:
                                  description: Function names the function, or the
                                    workflow, that a Task calls.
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
                                      description: Name is the name of the function
                                        to call.
                                      type: string
                                    type:
                                      description: |-
                                        Type is name to call one function, or function-weights to split a route's requests between functions. The
                                        default is function-weights if only functionweights is set, and name otherwise.
                                      type: string
                                    version:
                                      description: Version, if set, is the name of
                                        the FunctionVersion to call instead of the
                                        version that is serving.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                inputPath:
                                  description: InputPath selects the part of the document
                                    that a Task or the branches get.
                                  type: string
                                next:
                                  description: Next is the name of the next state.
                                  type: string
                                outputPath:
                                  description: OutputPath then selects the part of
                                    the document that the next state gets.
                                  type: string
                                resultPath:
                                  description: ResultPath is where the result is put
                                    in the document. By default the result replaces
                                    the document.
                                  type: string
                                retry:
                                  description: Retry replaces the workflow's defaultRetry
                                    for a Task.
                                  properties:
                                    backoffBase:
                                      description: BackoffBase is the pause before
                                        the first retry. The pause doubles for each
                                        later retry. The default is 1s.
                                      type: string
                                    backoffCap:
                                      description: BackoffCap is the longest pause.
                                        The default is 1m, or backoffBase if that
                                        is longer.
                                      type: string
                                    jitter:
                                      description: Jitter, if true, replaces each
                                        pause by a random shorter one. The default
                                        is true.
                                      type: boolean
                                    maxAttempts:
                                      description: MaxAttempts is the number of attempts,
                                        from 1 (the default) to 10. Each visit to
                                        the state counts its own attempts.
                                      type: integer
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                timeout:
                                  description: Timeout is how long each attempt of
                                    a Task may take. The default is 5m.
                                  type: string
                                type:
                                  description: Type is Task, Choice, Parallel, Map,
                                    Wait, Succeed or Fail.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            description: States holds 1 to 20 states, by their names.
                              None can be a Parallel or a Map.
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    catch:
                      description: Catch lists the states to go to after a Task, a
                        Parallel or a Map has failed. The first match applies.
                      items:
                        description: WorkflowCatch sends one type of error to another
                          state.
                        properties:
                          errorType:
                            description: ErrorType is the type of the error, or Fission.All
                              for any type.
                            type: string
                          next:
                            description: Next is the name of the state to go to.
                            type: string
                          resultPath:
                            description: ResultPath is where errorType and cause are
                              put in the document. By default they replace the document.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    choices:
                      description: Choices are the rules of a Choice. The first rule
                        that matches names the next state.
                      items:
                        description: ChoiceRule is one rule of a Choice. It is a test,
                          or it has one of and, or and not.
                        properties:
                          and:
                            description: And matches if all of its tests pass.
                            items:
                              description: ChoiceTest compares one value of the document.
                                It has a variable and exactly one other field.
                              properties:
                                booleanEquals:
                                  type: boolean
                                isNull:
                                  description: IsNull tests whether the value is null.
                                    A missing value is not null.
                                  type: boolean
                                isPresent:
                                  description: IsPresent tests whether the value exists.
                                    A null exists.
                                  type: boolean
                                numericEquals:
                                  x-kubernetes-preserve-unknown-fields: true
                                numericGreaterThan:
                                  x-kubernetes-preserve-unknown-fields: true
                                numericLessThan:
                                  x-kubernetes-preserve-unknown-fields: true
                                stringEquals:
                                  type: string
                                variable:
                                  description: Variable is the path of the value.
                                    If it matches several values, the test passes
                                    if it passes for any of them.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          booleanEquals:
                            type: boolean
                          isNull:
                            description: IsNull tests whether the value is null. A
                              missing value is not null.
                            type: boolean
                          isPresent:
                            description: IsPresent tests whether the value exists.
                              A null exists.
                            type: boolean
                          next:
                            description: Next is the name of the state to go to if
                              the rule matches.
                            type: string
                          not:
                            description: Not matches if its test fails.
                            properties:
                              booleanEquals:
                                type: boolean
                              isNull:
                                description: IsNull tests whether the value is null.
                                  A missing value is not null.
                                type: boolean
                              isPresent:
                                description: IsPresent tests whether the value exists.
                                  A null exists.
                                type: boolean
                              numericEquals:
                                x-kubernetes-preserve-unknown-fields: true
                              numericGreaterThan:
                                x-kubernetes-preserve-unknown-fields: true
                              numericLessThan:
                                x-kubernetes-preserve-unknown-fields: true
                              stringEquals:
                                type: string
                              variable:
                                description: Variable is the path of the value. If
                                  it matches several values, the test passes if it
                                  passes for any of them.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          numericEquals:
                            x-kubernetes-preserve-unknown-fields: true
                          numericGreaterThan:
                            x-kubernetes-preserve-unknown-fields: true
                          numericLessThan:
                            x-kubernetes-preserve-unknown-fields: true
                          or:
                            description: Or matches if any of its tests passes.
                            items:
                              description: ChoiceTest compares one value of the document.
                                It has a variable and exactly one other field.
                              properties:
                                booleanEquals:
                                  type: boolean
                                isNull:
                                  description: IsNull tests whether the value is null.
                                    A missing value is not null.
                                  type: boolean
                                isPresent:
                                  description: IsPresent tests whether the value exists.
                                    A null exists.
                                  type: boolean
                                numericEquals:
                                  x-kubernetes-preserve-unknown-fields: true
                                numericGreaterThan:
                                  x-kubernetes-preserve-unknown-fields: true
                                numericLessThan:
                                  x-kubernetes-preserve-unknown-fields: true
                                stringEquals:
                                  type: string
                                variable:
                                  description: Variable is the path of the value.
                                    If it matches several values, the test passes
                                    if it passes for any of them.
                                  type: string
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          stringEquals:
                            type: string
                          variable:
                            description: Variable is the path of the value. If it
                              matches several values, the test passes if it passes
                              for any of them.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    default:
                      description: Default is the state that follows a Choice if no
                        rule matches.
                      type: string
                    duration:
                      description: Duration is how long a Wait lasts.
                      type: string
                    end:
                      description: End, if true, ends the workflow or the branch after
                        this state.
                      type: boolean
                    function:
                      description: Function names the function, or the workflow, that
                        a Task calls.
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
                    inputPath:
                      description: InputPath selects the part of the document that
                        a Task or the branches get.
                      type: string
                    itemsPath:
                      description: ItemsPath selects the list of up to 100 items for
                        which a Map runs its branch.
                      type: string
                    maxConcurrency:
                      description: MaxConcurrency is how many branches or items run
                        at the same time. The default is 10.
                      type: integer
                    next:
                      description: Next is the name of the next state.
                      type: string
                    outputPath:
                      description: OutputPath then selects the part of the document
                        that the next state gets.
                      type: string
                    resultPath:
                      description: ResultPath is where the result is put in the document.
                        By default the result replaces the document.
                      type: string
                    retry:
                      description: Retry replaces the workflow's defaultRetry for
                        a Task.
                      properties:
                        backoffBase:
                          description: BackoffBase is the pause before the first retry.
                            The pause doubles for each later retry. The default is
                            1s.
                          type: string
                        backoffCap:
                          description: BackoffCap is the longest pause. The default
                            is 1m, or backoffBase if that is longer.
                          type: string
                        jitter:
                          description: Jitter, if true, replaces each pause by a random
                            shorter one. The default is true.
                          type: boolean
                        maxAttempts:
                          description: MaxAttempts is the number of attempts, from
                            1 (the default) to 10. Each visit to the state counts
                            its own attempts.
                          type: integer
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    timeout:
                      description: Timeout is how long each attempt of a Task may
                        take. The default is 5m.
                      type: string
                    type:
                      description: Type is Task, Choice, Parallel, Map, Wait, Succeed
                        or Fail.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: States holds 1 to 100 states, by their names. A name
                  is up to 64 letters, digits, '_' and '-'.
                type: object
              timeout:
                description: Timeout is how long a run may take. The default is 24h.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: WorkflowStatus shows whether a workflow can run.
            properties:
              conditions:
                description: Conditions are Validated, which is true if the spec is
                  valid, and Ready, which is true if its functions can be called too.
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
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  the conditions describe.
                format: int64
                type: integer
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
