// Package ignored warns about the fields that Stoke stores, because Fission has them, but does not act on.
package ignored

import (
	"maps"
	"slices"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
)

// Warnings returns a warning for each field that obj sets and that has no effect.
// byBackend lists more field paths, which only the current backend ignores. A path maps to true if obj sets that field.
func Warnings(obj v1.Object, byBackend map[string]bool) []string {
	var warnings []string
	for _, fields := range []map[string]bool{byEveryBackend(obj), byBackend} {
		for _, path := range slices.Sorted(maps.Keys(fields)) {
			if fields[path] {
				warnings = append(warnings, path+" is stored, but has no effect on this server")
			}
		}
	}
	return warnings
}

func byEveryBackend(obj v1.Object) map[string]bool {
	switch obj := obj.(type) {
	case *v1.Environment:
		return map[string]bool{
			"spec.allowedFunctionsPerContainer": obj.Spec.AllowedFunctionsPerContainer != "single",
			"spec.allowAccessToExternalNetwork": obj.Spec.AllowAccessToExternalNetwork,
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
		return ofMessageQueueTrigger(&obj.Spec)
	}
	return nil
}

func ofMessageQueueTrigger(spec *v1.MessageQueueTriggerSpec) map[string]bool {
	fields := map[string]bool{
		"spec.pollingInterval": spec.PollingInterval != nil,
		"spec.cooldownPeriod":  spec.CooldownPeriod != nil,
		"spec.minReplicaCount": spec.MinReplicaCount != nil,
		"spec.maxReplicaCount": spec.MaxReplicaCount != nil,
		"spec.podspec":         spec.PodSpec != nil,
		"spec.secret":          spec.MessageQueueType == v1.QueueBuiltIn && spec.Secret != "",
	}
	for key := range spec.Metadata {
		fields["spec.metadata."+key] = !broker.KnowsKey(spec.MessageQueueType, key)
	}
	return fields
}
