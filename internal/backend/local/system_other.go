//go:build !unix

package local

func openUmask()        {}
func lowerPriority(int) {}
