apiVersion: fission.io/v1
kind: HTTPTrigger
metadata:
  creationTimestamp: null
  name: cart
  namespace: default
spec:
  createingress: false
  functionref:
    functionweights: null
    name: cart
    type: name
  host: ""
  ingressconfig:
    annotations: null
    host: '*'
    path: /cart
    tls: ""
  method: GET
  relativeurl: /cart
