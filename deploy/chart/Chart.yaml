apiVersion: v2
name: stoke
description: Serverless functions that start in milliseconds, out of a pool of warm pods
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.30.0-0"
