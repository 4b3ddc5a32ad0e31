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
        description: HTTPTrigger is a route, which sends HTTP requests that match
          a host, a path and a method to a function.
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
            description: HTTPTriggerSpec describes the requests that a route matches,
              and the function that handles them.
            properties:
              corsConfig:
                description: CORS lets web pages from other origins call the route.
                properties:
                  allowCredentials:
                    description: AllowCredentials, if true, lets browsers send credentials
                      such as cookies with requests from other origins.
                    type: boolean
                  allowHeaders:
                    description: AllowHeaders lists the request headers that other
                      origins may send. The value "*" allows any header.
                    items:
                      type: string
                    type: array
                  allowMethods:
                    description: AllowMethods lists the HTTP methods that other origins
                      may use. By default any method is allowed.
                    items:
                      type: string
                    type: array
                  allowOrigins:
                    description: |-
                      AllowOrigins lists the origins that may call the route. The value "*" allows any origin, and cannot be combined
                      with allowCredentials.
                    items:
                      type: string
                    type: array
                  exposeHeaders:
                    description: ExposeHeaders lists the response headers that scripts
                      from other origins may read.
                    items:
                      type: string
                    type: array
                  maxAge:
                    description: MaxAge is how long a browser may cache the response
                      to a preflight request, such as "10m".
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              createingress:
                description: CreateIngress, if true, creates a Kubernetes Ingress
                  for the route and keeps it up to date.
                type: boolean
              functionref:
                description: FunctionReference names the function to call. The function
                  must be in the same namespace.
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
              host:
                description: Host, if set, limits the route to requests for this host.
                  A host without a port matches any port.
                type: string
              ingressconfig:
                description: IngressConfig describes the Ingress that createingress
                  creates.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations are added to the Ingress.
                    type: object
                  host:
                    description: Host is the host of the Ingress's rule. The default
                      is the route's host. The value "*" matches any host.
                    type: string
                  path:
                    description: Path is the path of the Ingress's rule. The default
                      is the route's path.
                    type: string
                  tls:
                    description: |-
                      TLS is the name of the Secret that holds the Ingress's certificate. The Secret must be in the namespace where
                      Stoke is installed.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              invocationMode:
                description: |-
                  InvocationMode is sync, async or either. With sync, the client waits for the function's response. With async,
                  the request is queued and the client gets 202 at once. With either, the client chooses with the
                  X-Fission-Invoke-Mode header. The default is either if requireToken is true, and sync otherwise.
                type: string
              keepPrefix:
                description: KeepPrefix, if true, passes the request's whole path
                  to the function, including the prefix.
                type: boolean
              method:
                description: Method is one more HTTP method that the route matches,
                  in addition to the list in methods.
                type: string
              methods:
                description: |-
                  Methods lists the HTTP methods that the route matches. GET also matches HEAD. A route with no methods matches
                  all methods.
                items:
                  type: string
                type: array
              prefix:
                description: |-
                  Prefix makes the route match this path and every path below it. If it is set, relativeurl is ignored. The
                  function sees the part of the request's path that follows the prefix.
                type: string
              rateLimit:
                description: |-
                  RateLimit, such as "10/m", limits the requests of each token, or of each client address if the route requires no
                  token. The unit is s, m or h. A client may send the whole count at once. Each router counts separately.
                type: string
              relativeurl:
                description: |-
                  RelativeURL is the path that the route matches. In it, {name} matches any one path segment, and {name:regexp}
                  matches the text that the regular expression matches. The function sees the request's path as "/".
                type: string
              requireToken:
                description: |-
                  RequireToken, if true, rejects a request unless it has a bearer token that may call functions in the route's
                  namespace.
                type: boolean
              routeConfig:
                description: |-
                  RouteConfig, if set, creates an Ingress or a Gateway API HTTPRoute for the route and keeps it up to date. It
                  takes precedence over createingress.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations are added to the Ingress or HTTPRoute.
                    type: object
                  gateway:
                    description: Gateway names the Gateways that the HTTPRoute attaches
                      to. The gateway provider requires it.
                    properties:
                      parentRefs:
                        description: ParentRefs lists the Gateways that the HTTPRoute
                          attaches to.
                        items:
                          description: GatewayParent names a Gateway, and optionally
                            one of the Gateway's listeners.
                          properties:
                            name:
                              description: Name is the name of the Gateway.
                              type: string
                            namespace:
                              description: Namespace is the namespace of the Gateway.
                                The default is the namespace where Stoke is installed.
                              type: string
                            port:
                              description: Port, if set, selects the Gateway's listeners
                                on this port.
                              type: integer
                            sectionName:
                              description: SectionName, if set, selects the Gateway's
                                listener with this name.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  hostnames:
                    description: Hostnames are the hosts that the Ingress or HTTPRoute
                      matches. The default is the route's host.
                    items:
                      type: string
                    type: array
                  path:
                    description: Path is the path that the Ingress or HTTPRoute matches.
                      The default is the route's path.
                    type: string
                  provider:
                    description: |-
                      Provider is ingress to create an Ingress, or gateway to create an HTTPRoute. The default is gateway if the
                      gateway field is set, and ingress otherwise.
                    type: string
                  tls:
                    description: |-
                      TLS is the name of the Secret that holds the Ingress's certificate. It does not apply to the gateway provider,
                      because a Gateway has its own certificates.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: HTTPTriggerStatus shows whether a route is being served.
            properties:
              conditions:
                description: |-
                  Conditions are Ready, Admitted, Certificate and Exposed. Ready is true when the route is in effect. Admitted is
                  false if the route conflicts with an older route. Certificate describes the TLS certificate for the route's
                  host, or says why there is none. Exposed is true when the route's Ingress or HTTPRoute is up to date.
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
