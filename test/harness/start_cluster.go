//go:build cluster

package harness

import (
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// testsPerPackage returns how many tests of one package run at once.
// On a cluster, packages must run one at a time (-p 1), because some tests need the installation to themselves.
func testsPerPackage() int { return maxParallelTests() }

// StartCluster creates a namespace with no warm pods, for a parallel test.
func StartCluster(t *testing.T) *stoketest.Cluster {
	t.Helper()
	cluster := stoketest.ShareCluster(t)
	DisableWarmPools(cluster)
	return cluster
}

// DisableWarmPools sets the built-in environments' pool size to 0, so that a pod starts only when a function needs it.
func DisableWarmPools(cluster *stoketest.Cluster) {
	cluster.SetPoolSize(0, "node", "python", "go", "binary")
}

// StartNode returns a platform for a parallel test that runs Node functions or scripts.
func StartNode(t *testing.T) *stoketest.Platform {
	t.Helper()
	return StartCluster(t).Platform
}

// StartWithPool is like [StartNode], but keeps the default pool of warm runtimes.
func StartWithPool(t *testing.T) *stoketest.Platform {
	t.Helper()
	return stoketest.ShareCluster(t).Platform
}

// StartFlask returns a platform for a parallel test that runs Python functions. Its Python has Flask.
func StartFlask(t *testing.T) *stoketest.Platform {
	t.Helper()
	return StartCluster(t).Platform
}

// StartGo returns a platform for a parallel test that builds Go functions.
func StartGo(t *testing.T) *stoketest.Platform {
	t.Helper()
	return StartCluster(t).Platform
}

// StartAlone returns a platform for a test that needs the whole router. No other test runs at the same time.
func StartAlone(t *testing.T) *stoketest.Platform {
	t.Helper()
	cluster := stoketest.OnCluster(t)
	DisableWarmPools(cluster)
	return cluster.Platform
}

// StartBaselineCluster is like [StartCluster], but the namespace enforces only the baseline Pod Security level.
// It therefore admits pods of any image.
func StartBaselineCluster(t *testing.T) *stoketest.Cluster {
	t.Helper()
	cluster := StartCluster(t)
	cluster.Kubectl("label", "--overwrite", "namespace", cluster.Namespace, "pod-security.kubernetes.io/enforce=baseline")
	return cluster
}
