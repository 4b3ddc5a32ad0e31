// Package compute has no code. Its folder holds what starts and stops the instances of functions, on either backend.
//
//   - pool decides how many instances each version has, and lends their slots to dispatchers.
//   - link is the connection between the pool and routers that run in other processes.
//   - fetcher loads a function's code into a runtime.
//   - agent runs builds, and is also the Go runtime and the binary runtime.
//
// The code that starts a process or a pod is in the backend folder.
package compute
