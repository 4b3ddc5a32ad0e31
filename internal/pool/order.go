package pool

import (
	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/blob"
	"github.com/stokefn/stoke/internal/fetcher"
	"github.com/stokefn/stoke/internal/kind"
)

// OrderFor is what a driver gives its fetcher to load a version into a runtime
// of env, which may be one of Stoke's own.
func OrderFor(env *v1.Environment, version *v1.FunctionVersion, builtIn bool) fetcher.Order {
	spec := &version.Spec
	order := fetcher.Order{
		Code:      fetcher.Code{Namespace: version.Namespace, Sum: blob.Sum(spec.PackageDigest), Packed: env.Spec.KeepArchive},
		Protocol:  env.Spec.Version,
		Entry:     spec.Snapshot.Package.FunctionName,
		Function:  fetcher.Function{Namespace: version.Namespace, Name: spec.FunctionName, UID: string(spec.FunctionUID)},
		Filename:  spec.Filename,
		Variables: kind.Literals(spec.Snapshot.Env),
	}
	if builtIn {
		order.Protocol = max(order.Protocol, 2) // the first has no way to say where the code is
	}
	return order
}
