// Package backend has no code. Its folder holds everything that differs between the two places where Stoke runs.
//
//   - local runs functions as sandboxed processes on one machine, and stores resources in SQLite.
//   - kube runs functions as pods on Kubernetes, and stores resources as custom resources.
//
// A backend implements interfaces that the lower folders declare, such as store.Store and pool.Driver.
// A rule that holds for both backends belongs in a lower folder.
package backend
