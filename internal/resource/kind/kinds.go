package kind

import (
	"cmp"

	v1 "github.com/stokefn/stoke/api/v1"
)

const coreAPIVersion = "v1"

// The kinds.
var (
	Secret                 = newKind[*v1.Secret](coreAPIVersion)
	ConfigMap              = newKind[*v1.ConfigMap](coreAPIVersion)
	Environment            = newKind[*v1.Environment](v1.APIVersion)
	Package                = newKind[*v1.Package](v1.APIVersion)
	Function               = newKind[*v1.Function](v1.APIVersion)
	FunctionVersion        = newKind[*v1.FunctionVersion](v1.APIVersion)
	FunctionAlias          = newKind[*v1.FunctionAlias](v1.APIVersion)
	Workflow               = newKind[*v1.Workflow](v1.APIVersion)
	HTTPTrigger            = newKind[*v1.HTTPTrigger](v1.APIVersion)
	TimeTrigger            = newKind[*v1.TimeTrigger](v1.APIVersion)
	MessageQueueTrigger    = newKind[*v1.MessageQueueTrigger](v1.APIVersion)
	KubernetesWatchTrigger = newKind[*v1.KubernetesWatchTrigger](v1.APIVersion)
	CanaryConfig           = newKind[*v1.CanaryConfig](v1.APIVersion)
	WorkflowRun            = newKind[*v1.WorkflowRun](v1.APIVersion)
	Release                = newKind[*v1.Release](v1.APIVersion)
)

// The order of these descriptions is the order of [All].
func init() {
	describe(Traits{Noun: "secret", Command: "secret", SampleName: "db"}, accessors[*v1.Secret]{})

	describe(Traits{Noun: "configmap", Command: "configmap", SampleName: "db"}, accessors[*v1.ConfigMap]{})

	describe(Traits{Noun: "environment", Command: "env", SampleName: "node", FilePrefix: "env"}, accessors[*v1.Environment]{})

	describe(Traits{
		Noun: "package", Command: "pkg", SampleName: "shop",
		WarnsOnDeletionOf: []*Kind{Environment},
	}, accessors[*v1.Package]{
		dependencies: func(pkg *v1.Package) []Reference { return referTo(Environment, pkg.Spec.Environment.Name) },
		archives:     packageArchives,
		setNamespace: func(pkg *v1.Package, namespace string) { pkg.Spec.Environment.Namespace = namespace },
	})

	describe(Traits{
		Noun: "function", Command: "fn", SampleName: "hello",
		ReadByRouters:    true,
		OwnsEvents:       true,
		BlocksDeletionOf: []*Kind{Secret, ConfigMap, Environment, Package},
	}, accessors[*v1.Function]{
		dependencies: functionDependencies,
		destinations: functionDestinations,
		setNamespace: func(fn *v1.Function, namespace string) { setSpecNamespace(&fn.Spec, namespace) },
	})

	describe(Traits{
		Noun:          "version",
		ServerMade:    true,
		ReadByRouters: true,
	}, accessors[*v1.FunctionVersion]{
		dependencies: versionDependencies,
		archives:     versionArchives,
		setNamespace: func(version *v1.FunctionVersion, namespace string) {
			setSpecNamespace(&version.Spec.Snapshot, namespace)
		},
	})

	describe(Traits{
		Noun: "alias", Command: "alias", SampleName: "prod",
		ReadByRouters: true,
	}, accessors[*v1.FunctionAlias]{
		dependencies: aliasVersions,
		callees:      aliasCallees,
	})

	describe(Traits{
		Noun: "workflow", Command: "workflow", SampleName: "order",
		ReadByRouters: true,
		OwnsEvents:    true,
	}, accessors[*v1.Workflow]{
		callees: workflowCallees,
	})

	describe(Traits{
		Noun: "route", Command: "route", SampleName: "shop",
		ReadByRouters: true,
	}, accessors[*v1.HTTPTrigger]{
		target: func(route *v1.HTTPTrigger) *v1.FunctionReference { return &route.Spec.FunctionReference },
		source: func(route *v1.HTTPTrigger) string { return cmp.Or(route.Spec.Prefix, route.Spec.RelativeURL) },
	})

	describe(Traits{
		Noun: "timer", Command: "timer", SampleName: "nightly", FilePrefix: "timetrigger",
		OwnsEvents: true,
	}, accessors[*v1.TimeTrigger]{
		target: func(timer *v1.TimeTrigger) *v1.FunctionReference { return &timer.Spec.FunctionReference },
		source: func(timer *v1.TimeTrigger) string { return timer.Spec.Cron },
	})

	describe(Traits{
		Noun: "mqtrigger", Command: "mqtrigger", SampleName: "orders",
		OwnsEvents:       true,
		BlocksDeletionOf: []*Kind{Secret},
	}, accessors[*v1.MessageQueueTrigger]{
		dependencies: func(trigger *v1.MessageQueueTrigger) []Reference { return referTo(Secret, trigger.Spec.Secret) },
		target:       func(trigger *v1.MessageQueueTrigger) *v1.FunctionReference { return &trigger.Spec.FunctionReference },
		source: func(trigger *v1.MessageQueueTrigger) string {
			return trigger.Spec.MessageQueueType + " " + trigger.Spec.Topic
		},
	})

	describe(Traits{
		Noun: "watch", Command: "watch", SampleName: "pods", FilePrefix: "kubewatch",
		OwnsEvents: true,
	}, accessors[*v1.KubernetesWatchTrigger]{
		target:       func(trigger *v1.KubernetesWatchTrigger) *v1.FunctionReference { return &trigger.Spec.FunctionReference },
		source:       func(trigger *v1.KubernetesWatchTrigger) string { return trigger.Spec.Type },
		setNamespace: func(trigger *v1.KubernetesWatchTrigger, namespace string) { trigger.Spec.Namespace = namespace },
	})

	describe(Traits{
		Noun: "canary", Command: "canary", SampleName: "shop", FilePrefix: "canaryconfig",
	}, accessors[*v1.CanaryConfig]{
		dependencies: func(canary *v1.CanaryConfig) []Reference { return referTo(HTTPTrigger, canary.Spec.Trigger) },
		callees:      canaryCallees,
	})

	describe(Traits{
		Noun: "workflow run", Command: "workflow runs", SampleName: "order-1001", FilePrefix: "workflowrun",
		OwnsEvents: true,
	}, accessors[*v1.WorkflowRun]{})

	describe(Traits{Noun: "release", ServerMade: true}, accessors[*v1.Release]{})
}
