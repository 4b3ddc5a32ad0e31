// Package initprogram writes the init program, which is process 1 of each sandbox that has namespaces.
//
// The program's only argument is the pid of the sandboxed program. It reaps children until the sandboxed program has ended,
// and then exits with that program's status. If a signal killed the sandboxed program, the status is
// supervisor.SignalStatusBase plus the signal's number.
//
// The init program is written in assembly, because a Go process would add 2.5 MiB and five threads to every instance.
package initprogram
