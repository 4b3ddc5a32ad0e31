// Package condition reads and writes the conditions in an object's status, such as Ready.
//
// A condition applies only to the generation of the object for which it was written.
// After the spec changes, the condition is treated as progressing until a controller writes it again.
package condition

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
)

// maxMessageBytes is the length at which a condition's message is truncated.
// A message can quote the output of a function that failed, which may be of any size.
const maxMessageBytes = 8 << 10

// UnreadableAnnotation is the name of an annotation that a store adds to an object whose spec it could not decode.
// The store leaves the spec empty. The annotation's value is the reason for the failure.
const UnreadableAnnotation = "stoke/unreadable"

// A State is the content of a condition: its status, a reason for programs, and a message for people.
type State struct {
	Status          metav1.ConditionStatus
	Reason, Message string
}

// True is the state of a condition that is satisfied.
var True = State{Status: metav1.ConditionTrue, Reason: v1.ReasonReady}

// False returns the state of a condition that will not be satisfied until something changes.
func False(reason, format string, args ...any) State {
	return State{Status: metav1.ConditionFalse, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Progressing returns the state of a condition that a controller is still working to satisfy. Its status is Unknown.
func Progressing(format string, args ...any) State {
	return State{Status: metav1.ConditionUnknown, Reason: v1.ReasonProgressing, Message: fmt.Sprintf(format, args...)}
}

// Valid returns [True] if obj is valid. Otherwise it returns a false state that describes the problem.
// Controllers need this check because a store may hold objects that did not pass through Stoke's API, such as objects written with kubectl.
func Valid(obj v1.Object) State {
	if decodeError := obj.GetAnnotations()[UnreadableAnnotation]; decodeError != "" {
		return False(v1.ReasonInvalid, "%s", decodeError)
	}
	if problems := obj.Validate(); len(problems) > 0 {
		return False(v1.ReasonInvalid, "%v", problems.ToAggregate())
	}
	return True
}

// IsTrue reports whether the condition is satisfied.
func (s State) IsTrue() bool { return s.Status == metav1.ConditionTrue }

// IsFalse reports whether the condition has failed. A condition that is progressing is neither true nor false.
func (s State) IsFalse() bool { return s.Status == metav1.ConditionFalse }

// Of returns the state of obj's condition of the given type.
// The state is progressing if the condition is missing, or was written for another generation of obj.
func Of(obj v1.Object, conditionType string) State {
	found := meta.FindStatusCondition(obj.GetConditions(), conditionType)
	if found == nil || found.ObservedGeneration != obj.GetGeneration() {
		return Progressing("waiting for the server to act on it")
	}
	return State{Status: found.Status, Reason: found.Reason, Message: found.Message}
}

// Ready returns the state of obj's Ready condition.
func Ready(obj v1.Object) State { return Of(obj, v1.ConditionReady) }

// IsCurrent reports whether a controller has written obj's Ready condition since obj's spec last changed.
func IsCurrent(obj v1.Object) bool {
	ready := meta.FindStatusCondition(obj.GetConditions(), v1.ConditionReady)
	return ready != nil && ready.ObservedGeneration == obj.GetGeneration()
}

// Set adds or replaces the condition of the given type in conditions, which must be the list in obj's status.
// It marks the condition as written for obj's current generation.
func Set(conditions *[]metav1.Condition, obj v1.Object, conditionType string, state State) {
	message := state.Message
	if len(message) > maxMessageBytes {
		message = message[:maxMessageBytes] + "…"
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type:               conditionType,
		Status:             state.Status,
		Reason:             state.Reason,
		Message:            strings.ToValidUTF8(message, "\uFFFD"),
		ObservedGeneration: obj.GetGeneration(),
	})
}
