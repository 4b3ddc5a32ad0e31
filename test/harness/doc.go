// Package harness holds what the test packages under test/ share: the body of TestMain, functions that start
// a platform, sample functions and projects, and helpers that read what Stoke did. A helper that only one package
// uses belongs in that package. Package [stoketest] is the layer below, which drives a server or a cluster.
//
// The tests check Stoke from outside, with a real server and real interpreters. Build tags choose the backend:
//
//   - With no tag, each test starts a server on this machine.
//   - With the tag cluster, each test gets a namespace in the Stoke that is installed in the current kubeconfig context.
//   - With the tags cluster and disposable, there are also tests that break that installation.
//
// A test in a file with no build constraint runs on both backends. Together these tests are the conformance suite.
// They begin with [StartNode], [StartFlask], [StartGo], [StartWithPool] or [StartAlone], which exist for each backend.
package harness
