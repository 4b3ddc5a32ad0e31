apiVersion: fission.io/v1
kind: Environment
metadata:
  creationTimestamp: null
  name: nodejs
  namespace: default
spec:
  TerminationGracePeriod: 360
  builder:
    command: build
    container:
      name: ""
      resources: {}
    image: node-builder
  imagepullsecret: ""
  keeparchive: false
  poolsize: 1
  resources: {}
  runtime:
    container:
      name: ""
      resources: {}
    image: node-env
  version: 2
