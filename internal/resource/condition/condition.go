// Package condition reads and writes status conditions. A condition counts
// only at the generation that it was written for.
package condition

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
)

// maxMessage keeps a status small whatever a function printed as it failed.
const maxMessage = 8 << 10

// Unreadable is the annotation with which a store hands over an object whose
// spec it could not decode, and left empty. Its value says why.
const Unreadable = "stoke/unreadable"

// A State is what a condition says.
type State struct {
	Status          metav1.ConditionStatus
	Reason, Message string
}

// True is the state of a condition that holds.
var True = State{Status: metav1.ConditionTrue, Reason: v1.ReasonReady}

// False is the state of a condition that will not hold until something changes.
func False(reason, format string, args ...any) State {
	return State{metav1.ConditionFalse, reason, fmt.Sprintf(format, args...)}
}

// Progressing is the state of a condition that is being worked on.
func Progressing(format string, args ...any) State {
	return State{metav1.ConditionUnknown, v1.ReasonProgressing, fmt.Sprintf(format, args...)}
}

// Valid is True, or says what is wrong with obj. A backend may hold objects
// that never passed through the API's validation.
func Valid(obj v1.Object) State {
	if why := obj.GetAnnotations()[Unreadable]; why != "" {
		return False(v1.ReasonInvalid, "%s", why)
	}
	if problems := obj.Validate(); len(problems) > 0 {
		return False(v1.ReasonInvalid, "%v", problems.ToAggregate())
	}
	return True
}

// IsTrue reports whether the condition holds.
func (s State) IsTrue() bool { return s.Status == metav1.ConditionTrue }

// IsFalse reports whether the condition has failed.
func (s State) IsFalse() bool { return s.Status == metav1.ConditionFalse }

// Of returns the state of one of obj's conditions at its current generation.
func Of(obj v1.Object, conditionType string) State {
	c := meta.FindStatusCondition(obj.GetConditions(), conditionType)
	if c == nil || c.ObservedGeneration != obj.GetGeneration() {
		return Progressing("waiting for the server to act on it")
	}
	return State{c.Status, c.Reason, c.Message}
}

// Ready returns the state of obj's Ready condition.
func Ready(obj v1.Object) State { return Of(obj, v1.ConditionReady) }

// IsCurrent reports whether obj's status is of its present spec.
func IsCurrent(obj v1.Object) bool {
	ready := meta.FindStatusCondition(obj.GetConditions(), v1.ConditionReady)
	return ready != nil && ready.ObservedGeneration == obj.GetGeneration()
}

// Set records a state among conditions, which are obj's.
func Set(conditions *[]metav1.Condition, obj v1.Object, conditionType string, s State) {
	if len(s.Message) > maxMessage {
		s.Message = s.Message[:maxMessage] + "…"
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type:               conditionType,
		Status:             s.Status,
		Reason:             s.Reason,
		Message:            strings.ToValidUTF8(s.Message, "\uFFFD"),
		ObservedGeneration: obj.GetGeneration(),
	})
}
