//go:build !linux

package firewall

import "os"

// Serve does nothing on this system, where no sandbox has a firewall.
func Serve(*os.File, Options) {}
