apiVersion: fission.io/v1
kind: DeploymentConfig
name: examples
uid: 6f1d3c0e-52a7-4b8e-9a41-0c7d2e95b3f8
