package spec

import (
	"maps"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
)

// Ineffective words a warning for each field of obj that is set and has no
// effect. ignored maps those that the backend ignores to whether obj sets them.
func Ineffective(obj v1.Object, ignored map[string]bool) (warnings []string) {
	for _, fields := range []map[string]bool{ignoredByAll(obj), ignored} {
		for _, path := range slices.Sorted(maps.Keys(fields)) {
			if fields[path] {
				warnings = append(warnings, path+" is stored, but has no effect on this server")
			}
		}
	}
	return warnings
}

// ignoredByAll maps the fields that no backend acts on to whether obj sets them.
func ignoredByAll(obj v1.Object) map[string]bool {
	switch obj := obj.(type) {
	case *v1.Environment:
		s := &obj.Spec
		return map[string]bool{
			"spec.allowedFunctionsPerContainer": s.AllowedFunctionsPerContainer != "single",
			"spec.allowAccessToExternalNetwork": s.AllowAccessToExternalNetwork,
		}
	case *v1.Function:
		const strategy = "spec.InvokeStrategy.ExecutionStrategy."
		execution := &obj.Spec.InvokeStrategy.ExecutionStrategy
		return map[string]bool{
			strategy + "TargetCPUPercent": execution.TargetCPUPercent != 0,
			strategy + "hpaMetrics":       len(execution.Metrics) > 0,
			strategy + "hpaBehavior":      execution.Behavior != nil,
		}
	case *v1.MessageQueueTrigger:
		s, builtIn := &obj.Spec, obj.Spec.MessageQueueType == v1.QueueBuiltIn
		ignored := map[string]bool{
			"spec.pollingInterval": s.PollingInterval != nil,
			"spec.cooldownPeriod":  s.CooldownPeriod != nil,
			"spec.minReplicaCount": s.MinReplicaCount != nil,
			"spec.maxReplicaCount": s.MaxReplicaCount != nil,
			"spec.podspec":         s.PodSpec != nil,
			"spec.secret":          builtIn && s.Secret != "",
		}
		for key := range s.Metadata {
			ignored["spec.metadata."+key] = !broker.Reads(s.MessageQueueType, key)
		}
		return ignored
	}
	return nil
}
