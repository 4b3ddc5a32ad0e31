//go:build !linux

package cgroup

func isDelegated(string) bool { return false }
