// Package observe tests the logs, metrics and traces of functions.
package observe
