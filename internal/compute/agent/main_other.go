//go:build !unix

package agent

import "log"

// Main exits with an error, because the agent does not run on this operating system.
func Main([]string) { log.Fatal(Name, " runs on Linux and macOS") }
