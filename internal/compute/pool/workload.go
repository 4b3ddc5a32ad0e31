package pool

import (
	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/resource/binding"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// A Workload is a version, and the values that its Secrets and ConfigMaps had at one time.
type Workload struct {
	Version *v1.FunctionVersion
	binding.Values
}

// Order is what a driver gives its fetcher to load the workload into a runtime of
// env, which may be one of Stoke's own.
func (w Workload) Order(env *v1.Environment, builtIn bool) fetcher.Order {
	spec, namespace := &w.Version.Spec, w.Version.Namespace
	order := fetcher.Order{
		Code:     fetcher.Code{Namespace: namespace, Sum: blob.Sum(spec.PackageDigest), Packed: env.Spec.KeepArchive},
		Protocol: env.Spec.Version,
		Entry:    spec.Snapshot.Package.FunctionName,
		Function: fetcher.Function{Namespace: namespace, Name: spec.FunctionName, UID: string(spec.FunctionUID)},
		Filename: spec.Filename,
	}
	// Another runtime was started with its variables, and might log a load request.
	if builtIn {
		order.BuiltIn, order.Variables = true, w.Variables
		order.Protocol = max(order.Protocol, 2) // the first has no way to say where the code is
	}
	return order
}

// PathVariables are those that tell a function where Fission's directories are.
func PathVariables(locate func(dir string) string) map[string]string {
	return map[string]string{
		"STOKE_USERFUNC": locate("userfunc"), "STOKE_SECRETS": locate(binding.SecretsDir), "STOKE_CONFIGS": locate(binding.ConfigsDir),
	}
}
