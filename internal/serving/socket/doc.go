// Package socket reads and writes a network connection at less cost than package net. On systems other than Linux, it only calls package net.
//
// Package net tells Go's scheduler about every system call, in case the call blocks. A call on a non-blocking socket never blocks,
// but it often looks so, because the kernel first runs the process that a write has woken. The scheduler then moves work to
// another thread, and polls for more such calls. This package does not tell the scheduler, and still waits in Go's network poller.
package socket
