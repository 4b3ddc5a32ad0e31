// Package serving tests the path of a synchronous request: route matching, proxying, scaling, and limits on size and load.
package serving
