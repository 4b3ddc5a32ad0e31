package apiserver

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// This file removes from responses what a token may not see.

// redactForToken removes from an object, in place, whatever a token may not see.
func redactForToken(caller v1.Token, obj v1.Object) {
	redactRelease(caller, obj)
	if caller.Access != v1.AccessFull {
		redactSecret(obj)
		redactWorkflowRun(obj)
	}
}

// redactRelease removes the details of a release in place, if they may be about a namespace that a token does not cover.
// It does nothing to other kinds of object.
func redactRelease(caller v1.Token, obj v1.Object) {
	release, isRelease := obj.(*v1.Release)
	if isRelease && release.Status.SpansNamespaces && caller.Namespace != "" {
		release.Status = v1.ReleaseStatus{Phase: release.Status.Phase, SpansNamespaces: true, FinishedAt: release.Status.FinishedAt}
	}
}

// redactSecret empties the values of a Secret in place, and keeps its keys. It does nothing to other kinds of object.
func redactSecret(obj v1.Object) {
	secret, isSecret := obj.(*v1.Secret)
	if !isSecret {
		return
	}
	for key := range secret.Data {
		secret.Data[key] = []byte{}
	}
	// kubectl keeps a copy of the values in this annotation.
	delete(secret.Annotations, corev1.LastAppliedConfigAnnotation)
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, v1.RedactedAnnotation, "true")
}

// redactWorkflowRun removes the values of a WorkflowRun in place. It does nothing to other kinds of object.
func redactWorkflowRun(obj v1.Object) {
	run, isRun := obj.(*v1.WorkflowRun)
	if !isRun {
		return
	}
	run.Spec.Input = nil
	run.Status.Output = nil
	run.Status.Cause = ""
	delete(run.Annotations, corev1.LastAppliedConfigAnnotation)
	delete(run.Annotations, kind.DumpedStatusAnnotation)
	metav1.SetMetaDataAnnotation(&run.ObjectMeta, v1.RedactedAnnotation, "true")
}

// redactRun removes a run's values in place, unless a token has full access. They may hold secrets, as a stored request may.
func redactRun(caller v1.Token, run *v1.Run) {
	if caller.Access == v1.AccessFull {
		return
	}
	run.Input = nil
	run.Output = nil
	redactError(caller, run.Error)
	// If the message has an error in it, it ends with [v1.RunError.Summary], and the error's text follows a colon.
	run.Message, _, _ = strings.Cut(run.Message, ": ")
	for i := range run.Steps {
		step := &run.Steps[i]
		step.Input = nil
		step.Output = nil
		redactError(caller, step.Error)
	}
}

// redactError leaves only the type of an error, which may be nil, unless a token has full access. The error's text may quote values.
func redactError(caller v1.Token, failure *v1.RunError) {
	if failure != nil && caller.Access != v1.AccessFull {
		*failure = v1.RunError{Type: failure.Type, FailedStep: failure.FailedStep}
	}
}
