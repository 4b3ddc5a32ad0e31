kind: ArchiveUploadSpec
name: webhook
include: [webhook/*]
---
apiVersion: fission.io/v1
kind: Package
metadata: {name: webhook}
spec:
  environment: {name: node}
  deployment: {url: "archive://webhook"}
---
apiVersion: fission.io/v1
kind: Function
metadata: {name: webhook}
spec:
  environment: {name: node}
  package: {packageref: {name: webhook}}
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata: {name: webhook}
spec:
  prefix: /webhook
  functionref: {name: webhook}
