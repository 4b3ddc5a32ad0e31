include:
- cart/*
exclude:
- '*.md'
kind: ArchiveUploadSpec
name: cart-Xy7Q

---
apiVersion: fission.io/v1
kind: Package
metadata:
  creationTimestamp: null
  name: cart-pkg
  namespace: default
spec:
  deployment:
    checksum: {}
  environment:
    name: nodejs
    namespace: default
  source:
    checksum: {}
    type: url
    url: archive://cart-Xy7Q
status:
  buildstatus: pending
  lastUpdateTimestamp: "2020-03-02T10:11:12Z"

---
apiVersion: fission.io/v1
kind: Function
metadata:
  creationTimestamp: null
  name: cart
  namespace: default
spec:
  configmaps: null
  environment:
    name: nodejs
    namespace: default
  package:
    FunctionName: cart
    packageref:
      name: cart-pkg
      namespace: default
      resourceversion: "4711"
  resources: {}
  secrets: null
