//go:build !linux

package sandbox

// Main does nothing on this system.
func Main() {}

// Offered returns no layer.
func Offered() Layers { return Layers{} }
