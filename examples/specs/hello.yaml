kind: ArchiveUploadSpec
name: hello
include: [hello/*]
---
apiVersion: fission.io/v1
kind: Package
metadata: {name: hello}
spec:
  environment: {name: go}
  source: {url: "archive://hello"}
---
apiVersion: fission.io/v1
kind: Function
metadata: {name: hello}
spec:
  environment: {name: go}
  package: {packageref: {name: hello}}
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata: {name: hello}
spec:
  prefix: /hello
  functionref: {name: hello}
