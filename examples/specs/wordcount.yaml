kind: ArchiveUploadSpec
name: wordcount
include: [wordcount/*]
---
apiVersion: fission.io/v1
kind: Package
metadata: {name: wordcount}
spec:
  environment: {name: binary}
  deployment: {url: "archive://wordcount"}
---
apiVersion: fission.io/v1
kind: Function
metadata: {name: wordcount}
spec:
  environment: {name: binary}
  package: {packageref: {name: wordcount}}
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata: {name: wordcount}
spec:
  prefix: /wordcount
  functionref: {name: wordcount}
