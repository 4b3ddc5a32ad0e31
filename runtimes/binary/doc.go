// Package binary implements the runtime that runs a script or an executable once for each request, in the manner of CGI.
package binary
