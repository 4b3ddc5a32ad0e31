package v1_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/stoketest"
)

const (
	sum          = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	functionSpec = "environment: {name: e}, package: {packageref: {name: p}}"
)

// minimalSpecs holds the smallest valid spec of each kind, in YAML.
var minimalSpecs = map[*kind.Kind]string{
	kind.Environment:            "runtime: {image: i}",
	kind.Package:                "environment: {name: e}, deployment: {url: 'https://host/a.zip'}",
	kind.Function:               functionSpec,
	kind.FunctionVersion:        "functionName: f, functionUID: u, sequence: 1, snapshot: {" + functionSpec + "}",
	kind.HTTPTrigger:            "functionref: {name: f}, relativeurl: /a",
	kind.FunctionAlias:          "functionName: f, version: f-v1",
	kind.CanaryConfig:           "trigger: r, newfunction: g, oldfunction: f",
	kind.TimeTrigger:            "functionref: {name: f}, cron: '@daily'",
	kind.MessageQueueTrigger:    "functionref: {name: f}, topic: t",
	kind.KubernetesWatchTrigger: "functionref: {name: f}, type: pod",
	kind.Workflow:               "startAt: a, states: {a: {type: Succeed}}",
	kind.WorkflowRun:            "workflowRef: w",
	kind.Release:                "subject: shop",
}

// newObject returns an object with its kind's minimal spec, overlaid with the YAML fields in overrides.
func newObject(t *testing.T, k *kind.Kind, overrides string) v1.Object {
	t.Helper()
	obj := k.New()
	for _, spec := range []string{minimalSpecs[k], overrides} {
		stoketest.Must(t, yaml.UnmarshalStrict([]byte("{metadata: {namespace: ns, name: a}, spec: {"+spec+"}}"), obj))
	}
	return obj
}

// invalidFields applies defaults to obj, and returns the paths of its invalid fields, separated by spaces.
func invalidFields(obj v1.Object) string {
	obj.Default()
	var fields []string
	for _, problem := range obj.Validate() {
		fields = append(fields, strings.TrimPrefix(problem.Field, "spec."))
	}
	return strings.Join(fields, " ")
}

func execution(settings string) string {
	return "InvokeStrategy: {ExecutionStrategy: {" + settings + "}}"
}

func TestDefaultsFillOnlyWhatIsLeftOut(t *testing.T) {
	const function = `environment: {namespace: ns}, package: {packageref: {namespace: ns}}, functionTimeout: 60, concurrency: 500, requestsPerPod: 1,
 InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {ExecutorType: poolmgr, SpecializationTimeout: 120}}, `
	for _, tc := range []struct {
		kind        *kind.Kind
		given, want string
	}{
		{kind.Environment, "", "version: 3, poolsize: 3, terminationGracePeriod: 90, allowedFunctionsPerContainer: single"},
		{
			kind.Environment, "version: 1, poolsize: 0, terminationGracePeriod: 0",
			"version: 1, poolsize: 0, terminationGracePeriod: 0, allowedFunctionsPerContainer: single",
		},
		{kind.Package, "source: {type: literal}", "environment: {namespace: ns}, deployment: {type: url}"},
		{
			kind.Package, "source: {literal: eA==, checksum: {sum: AB}}",
			"environment: {namespace: ns}, deployment: {type: url}, source: {type: literal, literal: eA==, checksum: {type: sha256, sum: ab}}",
		},
		{kind.Function, "", function + "idletimeout: 120"},
		{kind.FunctionVersion, "", "snapshot: {" + function + "idletimeout: 120}"},
		{
			kind.Function, "idletimeout: 0, streaming: {}, secrets: [{name: s}], configmaps: [{name: c}]",
			function + "idletimeout: 0, streaming: {protocol: auto, idleTimeoutSeconds: 60}, secrets: [{name: s, namespace: ns}], configmaps: [{name: c, namespace: ns}]",
		},
		{
			kind.Function, "invocation: {onFailure: {topic: {topic: t}}}",
			function + `idletimeout: 120, invocation: {maxAge: 6h, parallelism: 32, onFailure: {topic: {topic: t, messageQueueType: statestore}},
 retry: {maxAttempts: 3, backoffBase: 1s, backoffCap: 5m, jitter: true}}`,
		},
		{kind.TimeTrigger, "subpath: a, overlap: Skip", "functionref: {type: name}, method: POST, subpath: /a, overlap: skip, deadline: 1h"},
		{kind.MessageQueueTrigger, "", "functionref: {type: name}, messageQueueType: statestore, mqtkind: fission, contentType: application/json, parallelism: 1"},
		{kind.MessageQueueTrigger, "messageQueueType: Kafka, mqtkind: KEDA", "functionref: {type: name}, messageQueueType: kafka, mqtkind: keda, contentType: application/json, parallelism: 16"},
		{kind.FunctionAlias, "", "weight: 100"},
		{kind.CanaryConfig, "failurethreshold: 0", "weightincrement: 20, duration: 2m, failurethreshold: 0, minrequests: 10, failureType: status-code"},
		{kind.KubernetesWatchTrigger, "type: Pod", "functionref: {type: name}, namespace: ns"},
		{kind.HTTPTrigger, "", "functionref: {type: name}"},
		{
			kind.HTTPTrigger, "relativeurl: b, prefix: c, host: Shop.Example, method: put, methods: [get], functionref: {name: '', functionweights: {f: 100}}",
			"relativeurl: /b, prefix: /c, host: shop.example, method: PUT, methods: [GET], functionref: {type: function-weights, name: '', functionweights: {f: 100}}",
		},
	} {
		got := newObject(t, tc.kind, tc.given)
		for range 2 { // A second call of Default must change nothing.
			got.Default()
			if diff := cmp.Diff(newObject(t, tc.kind, tc.want), got); diff != "" {
				t.Errorf("%s {%s}:\n%s", tc.kind.Name, tc.given, diff)
			}
		}
	}
}

func TestValidationNamesTheFieldsAtFault(t *testing.T) {
	const strategy = "InvokeStrategy.ExecutionStrategy."
	for k, cases := range map[*kind.Kind][]struct{ spec, want string }{
		kind.Environment: {
			{"runtime: {image: '', container: {command: [run]}}", ""},
			{"runtime: {image: ''}", "runtime.image"},
			{"version: 4, poolsize: -1, terminationGracePeriod: -1", "version poolsize terminationGracePeriod"},
			{"allowedFunctionsPerContainer: two", "allowedFunctionsPerContainer"},
		},
		kind.Package: {
			{"deployment: {url: '" + v1.UploadedArchivePrefix + sum + "', checksum: {type: SHA256, sum: " + strings.ToUpper(sum) + "}}", ""},
			{"deployment: {url: ''}, source: {oci: {image: i}}", ""},
			{"deployment: {url: ''}", "deployment"},
			{"environment: {namespace: other}", "environment.namespace"},
			{"deployment: {literal: eA==}", "deployment.type"},
			{"deployment: {type: oci}", "deployment.type"},
			{"deployment: {url: 'file:///a.zip'}, source: {url: 'http://'}", "source.url deployment.url"},
			{"deployment: {url: '" + v1.UploadedArchivePrefix + "../" + sum + "'}", "deployment.url"},
			{"deployment: {checksum: {type: md5, sum: ab}}", "deployment.checksum.type deployment.checksum.sum"},
			{"deployment: {filename: ../a.js}", "deployment.filename"},
		},
		kind.Function: {
			{"concurrency: 2, " + execution("MinScale: 2, MaxScale: 2"), ""},
			{"environment: {name: ''}, podspec: {}, " + execution("ExecutorType: container"), ""},
			{execution("ExecutorType: container"), "podspec"},
			{"environment: {name: ''}, package: {packageref: {namespace: other}}", "environment.name package.packageref.namespace"},
			{"secrets: [{name: s, namespace: other}], configmaps: [{name: c}, {}]", "secrets[0].namespace configmaps[1].name"},
			{"concurrency: -1, requestsPerPod: -1, retainPods: -1, idletimeout: -1", "concurrency requestsPerPod retainPods idletimeout"},
			{"functionTimeout: 9999999999", "functionTimeout"},
			{execution("ExecutorType: lambda, SpecializationTimeout: -1"), strategy + "ExecutorType " + strategy + "SpecializationTimeout"},
			{execution("MinScale: 3, MaxScale: 2"), strategy + "MinScale"},
			{"concurrency: 2, " + execution("MinScale: 3"), strategy + "MinScale"},
			{`env: [{name: A}, {name: A=b}, {value: b}, {name: A, value: "\0"}]`, "env[1] env[2] env[3]"},
			{"streaming: {protocol: grpc, maxDurationSeconds: -1}", "streaming.protocol streaming.maxDurationSeconds"},
			{"invocation: {maxAge: 169h, retry: {maxAttempts: -1}}", "invocation.retry.maxAttempts invocation.maxAge"},
			{"invocation: {onSuccess: {}, onFailure: {topic: {topic: a/b}}}", "invocation.onSuccess invocation.onFailure.topic.topic"},
		},
		kind.TimeTrigger: {
			{"cron: 'CRON_TZ=Asia/Tokyo 0 30 2 * * MON-FRI', method: get, subpath: 'a?b=c'", ""},
			{"cron: '* * *', method: FETCH, overlap: never, deadline: 1ms, maxRetries: -1", "cron method overlap deadline maxRetries"},
			{"functionref: {name: '', functionweights: {a: 100}}", "functionref.type"},
		},
		kind.MessageQueueTrigger: {
			{"messageQueueType: nats-jetstream, topic: 'orders.>'", ""},
			{"messageQueueType: redis, topic: 'any name'", ""},
			{"topic: '', mqtkind: other", "mqtkind topic"},
			{"respTopic: t, errorTopic: " + strings.Repeat("x", 250), "respTopic errorTopic"},
			{"messageQueueType: nats-jetstream, topic: $JS.API", "topic"},
			{`parallelism: -1, contentType: "a\nb"`, "parallelism contentType"},
		},
		kind.FunctionAlias: {
			{"weight: 0, secondaryVersion: f-v2", ""},
			{"packageDigest: abc, weight: 99", "version packageDigest secondaryVersion"},
		},
		kind.CanaryConfig: {
			{"newfunction: 'f:2', oldfunction: 'f:prod'", ""},
			{"newfunction: 'f:', trigger: '', weightincrement: 101, duration: 0s, failureType: latency", "trigger newfunction weightincrement duration failureType"},
			{"newfunction: f", "oldfunction"},
		},
		kind.KubernetesWatchTrigger: {
			{"type: Deployment.apps, labelselector: {team: web}", ""},
			{"namespace: other, type: ''", "namespace type"},
		},
		kind.FunctionVersion: {
			{"packageDigest: 'sha256:" + sum + "'", ""},
			{"packageDigest: " + sum, "packageDigest"},
			{"functionName: '', functionUID: '', sequence: 0, snapshot: {retainPods: -1}", "functionName functionUID sequence snapshot.retainPods"},
		},
		kind.HTTPTrigger: {
			{"relativeurl: /, host: '[::1]:80', methods: [patch], corsConfig: {allowOrigins: ['*'], maxAge: 10m}", ""},
			{"functionref: {name: '', functionweights: {a: 30, b: 70}}", ""},
			{"relativeurl: ''", "relativeurl"},
			{"relativeurl: '/{a'", "relativeurl"},
			{"prefix: '/{a}'", "prefix"},
			{"methods: [GET, FETCH], method: FETCH, host: 'http://host', invocationMode: later", "methods[1] method host invocationMode"},
			{"functionref: {name: '', version: f-v1, alias: live}", "functionref.version functionref.name"},
			{"functionref: {name: '', functionweights: {a: 30, b: 60}}", "functionref.functionweights"},
			{"functionref: {name: '', functionweights: {a: -1, b: 101}}", "functionref.functionweights[a] functionref.functionweights[b]"},
			{"corsConfig: {allowOrigins: ['*'], allowCredentials: true, maxAge: '600'}", "corsConfig.allowOrigins corsConfig.maxAge"},
		},
	} {
		for _, tc := range cases {
			if got := invalidFields(newObject(t, k, tc.spec)); got != tc.want {
				t.Errorf("%s {%s}: got %q, want %q", k.Name, tc.spec, got, tc.want)
			}
		}
	}
}

func TestNamesFollowKubernetesRules(t *testing.T) {
	for _, k := range kind.All {
		dotted := k != kind.Environment && k != kind.Function && k != kind.Workflow
		for name, valid := range map[string]bool{"a-1": true, "a.b": dotted, strings.Repeat("a", 64): dotted, "": false, "A": false, "a_b": false, "../a": false} {
			obj := k.New()
			obj.SetNamespace("default")
			if !k.IsCore() {
				obj = newObject(t, k, "")
			}
			obj.SetName(name)
			if got := invalidFields(obj); (got == "") != valid || (!valid && !strings.HasPrefix(got, "metadata.name")) {
				t.Errorf("%s %q: got invalid fields %q, want valid: %t", k.Name, name, got, valid)
			}
		}
	}
}
