// Package kubernetes tests what only the Kubernetes backend has: pods, custom resources, Ingresses and the Helm chart.
// Its tests need the build tag cluster. The files that also need the tag disposable upgrade, restart and break
// the installation, the nodes and the API server.
package kubernetes
