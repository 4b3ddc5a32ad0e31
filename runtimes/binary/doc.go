// Package binary is the runtime that runs a script or an executable for each request.
package binary
