//go:build !linux || (!amd64 && !arm64)

package initprogram

// Install does nothing, because there is no init program for this system. Sandboxes therefore cannot use namespaces here.
func Install(string) error { return nil }
