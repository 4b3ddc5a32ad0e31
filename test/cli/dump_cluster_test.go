//go:build cluster

package cli

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func TestADumpMovesFromOneMachineToAClusterAndBack(t *testing.T) {
	stoketest.Need(t, stoketest.Node)
	cluster := harness.StartCluster(t)
	laptop := stoketest.Start(t)
	another := stoketest.Start(t)
	laptop.Host = cluster.Host
	another.Host = cluster.Host
	createSampleResources(t, laptop.Platform)
	cluster.Run("restore", takeDump(t, laptop.Platform, "--secrets"), "-n", cluster.Namespace)
	checkSampleResources(t, cluster.Platform)
	another.Run("restore", takeDump(t, cluster.Platform, "--secrets"), "-n", another.Namespace)
	checkSampleResources(t, another.Platform)
}

// fissionStorage defines a fake of Fission's storage service, which checks request signatures as the real service does.
// It also defines a Fission CRD that Stoke does not support.
const fissionStorage = `
apiVersion: v1
kind: Secret
metadata: {name: fission-internal-auth}
stringData: {secret: master}
---
apiVersion: v1
kind: Service
metadata: {name: storagesvc}
spec: {selector: {svc: storagesvc}, ports: [{port: 80, targetPort: 8000}]}
---
apiVersion: v1
kind: Pod
metadata: {name: storage, labels: {svc: storagesvc}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: storage
      image: %s
      readinessProbe: {tcpSocket: {port: 8000}, periodSeconds: 1}
      command:
        - node
        - -e
        - |
          const key = Buffer.from(require('crypto').hkdfSync('sha256', 'master', '', 'fission-internal-v1:storagesvc', 32));
          require('http').createServer(({ method, url, headers }, response) => {
            const minute = Math.floor(headers['x-fission-auth-timestamp'] / 60) * 60;
            const signed = [method, url, require('crypto').hash('sha256', ''), minute].join('\n');
            const genuine = require('crypto').createHmac('sha256', key).update(signed).digest('hex') === headers['x-fission-auth-signature'];
            response.statusCode = !genuine ? 401 : url === '/v1/archive?id=%%2Ffission%%2Fkept' ? 200 : 404;
            response.end(%q);
          }).listen(8000);
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: fissiontenants.fission.io}
spec:
  group: fission.io
  scope: Namespaced
  names: {kind: FissionTenant, plural: fissiontenants}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestADumpOfFissionRestoresOverFissionsLeftoverObjects(t *testing.T) {
	cluster := harness.StartBaselineCluster(t)
	code := harness.Answering("migrated")
	cluster.KubectlApply(fmt.Sprintf(fissionStorage, cluster.Image("node-env"), code))
	t.Cleanup(func() { cluster.Kubectl("delete", "crd/fissiontenants.fission.io") })
	cluster.Kubectl("wait", "pod/storage", "--for=condition=Ready", "--timeout=90s")
	cluster.AwaitEstablished("fissiontenants.fission.io")
	function := func(name, more string) string {
		return harness.Manifest("Function", name+", finalizers: [fission.io/function-cleanup]", "environment: {name: nodejs}, package: {packageref: {name: kept}}"+more)
	}
	stored := "environment: {name: nodejs}, deployment: {type: url, url: 'http://storagesvc." + cluster.Namespace + "/v1/archive?id=%2Ffission%2F"
	cluster.Kubectl("create", "configmap", "settings", "--from-literal=A=b")
	cluster.KubectlApply(harness.Manifest("Environment", "nodejs", "version: 2, runtime: {image: node-env, container: {name: '', envFrom: [{configMapRef: {name: settings}}]}}") +
		harness.Manifest("Package", "kept", stored+fmt.Sprintf("kept', checksum: {type: sha256, sum: '%x'}}", sha256.Sum256([]byte(code)))) +
		function("f", ", future: {size: 3}") + function("deleted", "") + function("later", "") +
		harness.Manifest("HTTPTrigger", "f", harness.HostField(cluster.Platform)+"relativeurl: /f, functionref: {name: f}") + harness.Manifest("FissionTenant", "team", "namespace: team"))

	// The comparison leaves out the objects' statuses. Stoke updates those statuses whenever it fails to download an archive.
	state := []string{"get", "functions,packages,secrets", "-o", "jsonpath={range .items[*]}{.metadata.generation} {.metadata.finalizers} {.spec} {end}"}
	before := cluster.Kubectl(state...)
	file := filepath.Join(t.TempDir(), "fission.zip")
	take := []string{"dump", file, "--from-fission", "-n", cluster.Namespace}
	stoketest.Contains(t, cluster.Run(take...), "FissionTenant "+cluster.Namespace+"/team: Stoke does not run this kind", "Function "+cluster.Namespace+"/f: spec.future is not a field")
	if after := cluster.Kubectl(state...); after != before {
		t.Errorf("the dump changed\n%s\nto\n%s", before, after)
	}
	cluster.KubectlApply(harness.Manifest("Package", "lost", stored+"lost'}"))
	stoketest.Contains(t, cluster.Run("dump", file+".2", "--from-fission", "-n", cluster.Namespace), "/lost: its archive http://storagesvc.")

	cluster.Kubectl("delete", "service/storagesvc", "pod/storage", "configmap/settings")
	cluster.Kubectl("delete", "function/deleted", "--wait=false")
	stoketest.Contains(t, cluster.Fail(take...), "cannot reach Fission's storage")
	cluster.Run("restore", file)
	cluster.Get("/f").Expect(t, http.StatusOK, "migrated")
	stoketest.Contains(t, cluster.Run("fn", "test", "deleted"), "migrated")
	if left := cluster.Kubectl("get", "functions", "-o", "jsonpath={..finalizers}"); strings.TrimSpace(left) != "" {
		t.Errorf("finalizers are left: %s", left)
	}

	cluster.KubectlApply(function("later", ""))
	cluster.Run("fn", "delete", "later")
	cluster.Kubectl("wait", "--for=delete", "function/later")
}
