//go:build !unix

package reload

import "os"

// The server does not run on these systems. This file only lets the command-line client compile.

func activatedSockets() []*os.File { return nil }

func inheritFile(fd int, name string) *os.File { return os.NewFile(uintptr(fd), name) }

type passedFiles struct{ err error }

func (*passedFiles) add(*os.File) int { return 0 }
func (*passedFiles) close()           {}
