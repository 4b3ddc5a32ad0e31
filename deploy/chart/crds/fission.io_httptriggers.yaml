---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: httptriggers.fission.io
spec:
  group: fission.io
  names:
    categories:
    - stoke
    kind: HTTPTrigger
    listKind: HTTPTriggerList
    plural: httptriggers
    shortNames:
    - ht
    singular: httptrigger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.relativeurl
      name: URL
      type: string
    - jsonPath: .spec.prefix
      name: Prefix
      type: string
    - jsonPath: .spec.functionref.name
      name: Function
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
        description: 'HTTPTrigger is a route: the requests that a function answers.'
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
            description: HTTPTriggerSpec describes a route.
            properties:
              corsConfig:
                description: CORSConfig lets pages of other origins call a route.
                properties:
                  allowCredentials:
                    type: boolean
                  allowHeaders:
                    items:
                      type: string
                    type: array
                  allowMethods:
                    items:
                      type: string
                    type: array
                  allowOrigins:
                    items:
                      type: string
                    type: array
                  exposeHeaders:
                    items:
                      type: string
                    type: array
                  maxAge:
                    description: MaxAge is how long a browser may keep a preflight's
                      answer, such as "10m".
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              createingress:
                description: CreateIngress keeps a Kubernetes Ingress for the route,
                  as IngressConfig describes.
                type: boolean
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
              host:
                description: Host, if set, must be the request's. Without a port it
                  matches any port.
                type: string
              ingressconfig:
                description: IngressConfig describes the Kubernetes Ingress for a
                  route.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    type: object
                  host:
                    type: string
                  path:
                    description: Path and Host are the route's by default. The host
                      "*" is any.
                    type: string
                  tls:
                    description: TLS names the Secret with the certificate, in Stoke's
                      own namespace.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              invocationMode:
                description: |-
                  InvocationMode is sync, async, or either to let each client choose. The default is
                  either on a route that requires a token, and otherwise sync.
                type: string
              keepPrefix:
                type: boolean
              method:
                description: Method is added to Methods.
                type: string
              methods:
                description: 'Methods that the route takes: all, if there are none.
                  GET implies HEAD.'
                items:
                  type: string
                type: array
              prefix:
                description: |-
                  Prefix matches a path and all below it, and wins over RelativeURL. The
                  function sees the remainder, or with KeepPrefix the whole path.
                type: string
              relativeurl:
                description: |-
                  RelativeURL is a path, in which {name} matches one segment and
                  {name:regexp} whatever the expression does. The function sees "/".
                type: string
              requireToken:
                description: RequireToken refuses a request without a bearer token
                  that may call this namespace's functions.
                type: boolean
              routeConfig:
                description: RouteConfig keeps an Ingress or a Gateway API HTTPRoute,
                  and wins over CreateIngress.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    type: object
                  gateway:
                    description: GatewayConfig says which Gateways an HTTPRoute attaches
                      to.
                    properties:
                      parentRefs:
                        items:
                          description: |-
                            GatewayParent names a Gateway, which is in Stoke's own namespace by default,
                            and optionally one of its listeners.
                          properties:
                            name:
                              type: string
                            namespace:
                              type: string
                            port:
                              type: integer
                            sectionName:
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  hostnames:
                    description: Hostnames and Path are the route's by default.
                    items:
                      type: string
                    type: array
                  path:
                    type: string
                  provider:
                    description: Provider is ingress or gateway. The default is gateway
                      if Gateway is set.
                    type: string
                  tls:
                    description: TLS names the Secret with an Ingress's certificate.
                      A Gateway has its own.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: HTTPTriggerStatus says whether a route is served.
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
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
