//go:build !unix

package agent

import "log"

// Main ends the process.
func Main([]string) { log.Fatal(Name, " runs on Linux and macOS") }
