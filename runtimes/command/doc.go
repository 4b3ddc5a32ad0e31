// Package command implements the runtime for a program that is its own HTTP server.
// It starts the program, finds the port that the program listens on, and relays each request there.
package command
