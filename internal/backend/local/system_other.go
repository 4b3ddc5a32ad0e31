//go:build !unix

package local

func setUmask()         {}
func lowerPriority(int) {}
