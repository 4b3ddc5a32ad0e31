package apiserver

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/kind"
)

// maxWarnings keeps the response's headers within what clients accept.
const maxWarnings = 50

// warn adds a Warning header, as Kubernetes does.
func warn(w http.ResponseWriter, about v1.Object, message string) {
	text := strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, fmt.Sprintf("%s %s: %.500s", kind.Of(about).Noun, about.GetName(), message))
	if header, err := utilnet.NewWarningHeader(299, "-", text); err == nil && len(w.Header()["Warning"]) < maxWarnings {
		w.Header().Add("Warning", header)
	}
}

// warnOfIgnored names each field of obj that is set and has no effect.
func (a *API) warnOfIgnored(w http.ResponseWriter, obj v1.Object) {
	if t, ok := obj.(*v1.HTTPTrigger); ok && t.Spec.InvocationMode != "" {
		warn(w, obj, "spec.invocationMode asks for asynchronous calls, which this server does not take: the route answers 501")
	}
	for _, fields := range []map[string]bool{ignoredByAll(obj), a.Ignored(obj)} {
		for _, path := range slices.Sorted(maps.Keys(fields)) {
			if fields[path] {
				warn(w, obj, path+" is stored, but has no effect on this server")
			}
		}
	}
}

// ignoredByAll maps the fields that no backend acts on to whether obj sets them.
func ignoredByAll(obj v1.Object) map[string]bool {
	switch obj := obj.(type) {
	case *v1.Environment:
		s := &obj.Spec
		return map[string]bool{
			"spec.builder":                           s.Builder != v1.Builder{},
			"spec.allowedFunctionsPerContainer":      s.AllowedFunctionsPerContainer != "single",
			"spec.allowAccessToExternalNetwork":      s.AllowAccessToExternalNetwork,
			"spec.runtime.container.env[].valueFrom": s.Runtime.Container != nil && hasValueFrom(s.Runtime.Container.Env),
		}
	case *v1.Package:
		return map[string]bool{"spec.source": obj.Spec.Source.Type != "", "spec.buildcmd": obj.Spec.BuildCommand != ""}
	case *v1.Function:
		const strategy = "spec.InvokeStrategy.ExecutionStrategy."
		s, execution := &obj.Spec, &obj.Spec.InvokeStrategy.ExecutionStrategy
		return map[string]bool{
			"spec.secrets":                len(s.Secrets) > 0,
			"spec.configmaps":             len(s.ConfigMaps) > 0,
			"spec.envFrom":                len(s.EnvFrom) > 0,
			"spec.env[].valueFrom":        hasValueFrom(s.Env),
			strategy + "TargetCPUPercent": execution.TargetCPUPercent != 0,
			strategy + "hpaMetrics":       len(execution.Metrics) > 0,
			strategy + "hpaBehavior":      execution.Behavior != nil,
		}
	}
	return nil
}

func hasValueFrom(env []corev1.EnvVar) bool {
	return slices.ContainsFunc(env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil })
}
