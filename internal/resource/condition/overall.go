package condition

import v1 "github.com/stokefn/stoke/api/v1"

// Overall returns the condition that says most about an object.
// That is Ready, unless the object is ready and its Healthy or Exposed condition is false.
func Overall(obj v1.Object) State {
	ready := Ready(obj)
	if !ready.IsTrue() {
		return ready
	}
	for _, conditionType := range []string{v1.ConditionHealthy, v1.ConditionExposed} {
		if other := Of(obj, conditionType); other.IsFalse() {
			return other
		}
	}
	return ready
}
