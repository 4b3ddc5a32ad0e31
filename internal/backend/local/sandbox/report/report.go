// Package report receives, in the server, what a sandbox sends once it is built.
package report

import "os"

// A Report is what a sandbox sends to the server once it is built.
type Report struct {
	// PID is the process id of the sandboxed program.
	// With namespaces, that program is a child of the process that the supervisor started.
	PID int
	// FirewallListener is the seccomp listener on which the server receives the sandbox's socket calls.
	// It is nil if the sandbox has no firewall.
	FirewallListener *os.File
}
