// Package builds tests how source code becomes a package: archive formats, ignored files,
// dependency installation, and the logs, limits and failures of builds.
package builds
