// Package sandbox tests how a server on one machine isolates functions and builds: files, processes, the network,
// resource limits and forked runtimes. Its tests need Linux, and most need root. None runs on a cluster.
package sandbox
