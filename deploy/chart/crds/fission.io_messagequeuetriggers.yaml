---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: messagequeuetriggers.fission.io
spec:
  group: fission.io
  names:
    categories:
    - stoke
    kind: MessageQueueTrigger
    listKind: MessageQueueTriggerList
    plural: messagequeuetriggers
    shortNames:
    - mqt
    singular: messagequeuetrigger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.messageQueueType
      name: Type
      type: string
    - jsonPath: .spec.topic
      name: Topic
      type: string
    - jsonPath: .spec.functionref.name
      name: Function
      type: string
    - jsonPath: .status.lag
      name: Lag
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
        description: MessageQueueTrigger calls a function with each message of a topic.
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
            description: MessageQueueTriggerSpec describes a subscription.
            properties:
              contentType:
                description: ContentType is for messages that name none. The default
                  is application/json.
                type: string
              cooldownPeriod:
                type: integer
              errorTopic:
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
              maxReplicaCount:
                type: integer
              maxRetries:
                description: MaxRetries is how many more times a message that fails
                  is tried.
                type: integer
              messageQueueType:
                description: MessageQueueType is statestore (the default), kafka,
                  nats-jetstream or rabbitmq.
                type: string
              metadata:
                additionalProperties:
                  type: string
                description: Metadata, and the keys of the Secret of this name, say
                  how to reach the broker.
                type: object
              minReplicaCount:
                type: integer
              mqtkind:
                description: Kind is fission or keda. Stoke reads both itself, and
                  sends keda's functions its connectors' headers too.
                type: string
              parallelism:
                description: |-
                  Parallelism is how many messages are handled at once: by default 16, and
                  of a built-in topic 1. It is Stoke's addition.
                type: integer
              podspec:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              pollingInterval:
                description: These are for KEDA, and have no effect.
                type: integer
              respTopic:
                description: ResponseTopic is sent the function's answers, and ErrorTopic
                  the messages that it failed on.
                type: string
              secret:
                type: string
              topic:
                description: Topic is a Kafka topic, a NATS subject, a RabbitMQ queue
                  or a built-in topic.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: ConsumerStatus says how a trigger keeps up with its events.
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
              lag:
                description: Lag counts the events that wait or are being handled.
                format: int64
                type: integer
              lastError:
                description: LastError is the latest failure, of a delivery or of
                  the source, however long ago.
                type: string
              lastErrorTime:
                format: date-time
                type: string
              observedSecret:
                description: ObservedSecret is the resource version of the Secret
                  that the Ready condition takes into account.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
