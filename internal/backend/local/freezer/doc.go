// Package freezer freezes and thaws the processes of one instance, and notices what happened to them meanwhile.
//
// It uses SIGSTOP and SIGCONT, and not the cgroup freezer. Signals work without cgroups and without privileges,
// and a stopped process can still be killed, which a process in the freezer of cgroups v1 cannot.
//
// It works only on Linux, where the server can inspect the connections of a frozen process.
package freezer

import "errors"

// [Frozen.Thaw] returns these errors for processes that are no longer fit to serve.
var (
	ErrProcessEnded     = errors.New("one of its processes has ended")
	ErrConnectionClosed = errors.New("one of its connections was closed by the other end")
)
