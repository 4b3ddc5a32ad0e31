kind: ArchiveUploadSpec
name: notes
include: [notes/*]
exclude: [__pycache__]
---
apiVersion: fission.io/v1
kind: Package
metadata: {name: notes}
spec:
  environment: {name: python}
  deployment: {url: "archive://notes"}
---
apiVersion: fission.io/v1
kind: Function
metadata: {name: notes}
spec:
  environment: {name: python}
  package: {packageref: {name: notes}}
  concurrency: 1
  requestsPerPod: 8
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata: {name: notes}
spec:
  prefix: /notes
  functionref: {name: notes}
