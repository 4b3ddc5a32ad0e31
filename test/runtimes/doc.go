// Package runtimes tests how the Node.js, Python, Go and binary runtimes load code, pass requests to it,
// report its errors and shut down. It also covers web frameworks, WebSockets and custom runtimes.
package runtimes
