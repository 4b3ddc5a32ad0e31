apiVersion: fission.io/v1
kind: DeploymentConfig
name: shop
uid: 0b6c1f52-7e0d-4a39-8c55-91d4e3a7f210
