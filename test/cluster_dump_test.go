//go:build cluster

package test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestADumpMovesFromOneMachineToAClusterAndBack(t *testing.T) {
	stoketest.Need(t, stoketest.Node)
	c, laptop, another := startCluster(t), stoketest.Start(t), stoketest.Start(t)
	laptop.Host, another.Host = c.Host, c.Host
	furnish(t, laptop.Platform)
	c.Run("restore", dumpOf(t, laptop.Platform, "--secrets"), "-n", c.Namespace)
	wantFurnished(t, c.Platform)
	another.Run("restore", dumpOf(t, c.Platform, "--secrets"), "-n", another.Namespace)
	wantFurnished(t, another.Platform)
}

// fissionStorage stands in for Fission's storage service, and checks signatures as that does.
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
metadata: {name: workflows.fission.io}
spec:
  group: fission.io
  scope: Namespaced
  names: {kind: Workflow, plural: workflows}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestADumpOfFissionRestoresOverWhatFissionLeft(t *testing.T) {
	c, code := onBaseline(t), answering("migrated")
	c.KubectlApply(fmt.Sprintf(fissionStorage, c.Image("node-env"), code))
	t.Cleanup(func() { c.Kubectl("delete", "crd/workflows.fission.io") })
	c.Kubectl("wait", "pod/storage", "--for=condition=Ready", "--timeout=90s")
	c.AwaitEstablished("workflows.fission.io")
	function := func(name, more string) string {
		return manifest("Function", name+", finalizers: [fission.io/function-cleanup]", "environment: {name: nodejs}, package: {packageref: {name: kept}}"+more)
	}
	stored := "environment: {name: nodejs}, deployment: {type: url, url: 'http://storagesvc." + c.Namespace + "/v1/archive?id=%2Ffission%2F"
	c.Kubectl("create", "configmap", "settings", "--from-literal=A=b")
	c.KubectlApply(manifest("Environment", "nodejs", "version: 2, runtime: {image: node-env, container: {name: '', envFrom: [{configMapRef: {name: settings}}]}}") +
		manifest("Package", "kept", stored+fmt.Sprintf("kept', checksum: {type: sha256, sum: '%x'}}", sha256.Sum256([]byte(code)))) +
		function("f", ", future: {size: 3}") + function("deleted", "") + function("later", "") +
		manifest("HTTPTrigger", "f", hostField(c.Platform)+"relativeurl: /f, functionref: {name: f}") + manifest("Workflow", "flow", "startAt: a"))

	// Without Stoke's own statuses, which change as it fails to download.
	state := []string{"get", "functions,packages,secrets", "-o", "jsonpath={range .items[*]}{.metadata.generation} {.metadata.finalizers} {.spec} {end}"}
	before, file := c.Kubectl(state...), filepath.Join(t.TempDir(), "fission.zip")
	take := []string{"dump", file, "--from-fission", "-n", c.Namespace}
	stoketest.Contains(t, c.Run(take...), "Workflow "+c.Namespace+"/flow: Stoke does not run this kind", "Function "+c.Namespace+"/f: spec.future is not a field")
	if after := c.Kubectl(state...); after != before {
		t.Errorf("the dump changed\n%s\nto\n%s", before, after)
	}
	c.KubectlApply(manifest("Package", "lost", stored+"lost'}"))
	stoketest.Contains(t, c.Run("dump", file+".2", "--from-fission", "-n", c.Namespace), "/lost: its archive http://storagesvc.")

	c.Kubectl("delete", "service/storagesvc", "pod/storage", "configmap/settings")
	c.Kubectl("delete", "function/deleted", "--wait=false")
	stoketest.Contains(t, c.Fail(take...), "cannot reach Fission's storage")
	c.Run("restore", file)
	c.Get("/f").Expect(t, http.StatusOK, "migrated")
	stoketest.Contains(t, c.Run("fn", "test", "deleted"), "migrated")
	if left := c.Kubectl("get", "functions", "-o", "jsonpath={..finalizers}"); strings.TrimSpace(left) != "" {
		t.Errorf("finalizers are left: %s", left)
	}

	c.KubectlApply(function("later", ""))
	c.Run("fn", "delete", "later")
	c.Kubectl("wait", "--for=delete", "function/later")
}
