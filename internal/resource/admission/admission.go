// Package admission decides whether a token may write an object. The API applies it to each write,
// and the controller of releases applies it to each change in a release.
package admission

import (
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/manifest"
)

// Admit returns an error if obj is invalid, or if the token may not write it. stored is the object that obj replaces, or nil.
// Admit fills in the defaults of obj. If the token is limited to one namespace, Admit may also add [kind.LimitedAnnotation].
// Errors are Kubernetes status errors.
func Admit(caller v1.Token, stored, obj v1.Object) error {
	obj.Default()
	if problems := obj.Validate(); len(problems) > 0 {
		return invalid(obj, problems)
	}
	if stored != nil {
		if problem := manifest.CheckChange(stored, obj); problem != nil {
			return invalid(obj, field.ErrorList{problem})
		}
	}
	if err := applyNamespaceLimits(caller, obj); err != nil {
		return err
	}
	return checkAllowLocal(caller, stored, obj)
}

func invalid(obj v1.Object, problems field.ErrorList) error {
	return apierrors.NewInvalid(obj.GetObjectKind().GroupVersionKind().GroupKind(), obj.GetName(), problems)
}

// Forbidden returns a 403 error. Its message is "token NAME" followed by the formatted text.
func Forbidden(caller v1.Token, format string, args ...any) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    http.StatusForbidden,
		Reason:  metav1.StatusReasonForbidden,
		Message: fmt.Sprintf("token %s %s", caller.Name, fmt.Sprintf(format, args...)),
	}}
}

// applyNamespaceLimits prevents a token that is limited to one namespace from gaining rights through an object that it writes.
// It returns an error for a setting that acts outside the namespace.
// On other objects it sets [kind.LimitedAnnotation], which makes the controllers apply the token's limits.
func applyNamespaceLimits(caller v1.Token, obj v1.Object) error {
	if caller.Namespace == "" {
		return nil
	}
	switch obj := obj.(type) {
	case *v1.Environment, *v1.Package, *v1.MessageQueueTrigger, *v1.Secret:
		// Secrets are included because a Secret can hold the address of a trigger's broker.
		obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{kind.LimitedAnnotation: "true"}))
	case *v1.Function:
		for _, destination := range destinationsOf(obj) {
			if err := CheckCanPublish(caller, destination.Topic); err != nil {
				return err
			}
		}
	case *v1.HTTPTrigger:
		if hasIngressAnnotations(obj) {
			return Forbidden(caller, "is for one namespace, and an Ingress's annotations act on the whole cluster's controller")
		}
	}
	return nil
}

// destinationsOf returns the destinations that a function has for the results of its asynchronous calls.
func destinationsOf(fn *v1.Function) []*v1.Destination {
	invocation := fn.Spec.Invocation
	if invocation == nil {
		return nil
	}
	destinations := []*v1.Destination{invocation.OnSuccess, invocation.OnFailure}
	return slices.DeleteFunc(destinations, func(destination *v1.Destination) bool { return destination == nil })
}

func hasIngressAnnotations(route *v1.HTTPTrigger) bool {
	if len(route.Spec.IngressConfig.Annotations) > 0 {
		return true
	}
	return route.Spec.RouteConfig != nil && len(route.Spec.RouteConfig.Annotations) > 0
}

// checkAllowLocal returns an error if a token with limits adds a service to a function's AllowLocal list.
// Such a token may keep the services that the stored function already has.
func checkAllowLocal(caller v1.Token, stored, obj v1.Object) error {
	fn, isFunction := obj.(*v1.Function)
	if !isFunction || token.IsUnlimited(caller) {
		return nil
	}
	var allowed []v1.LocalService
	if stored != nil {
		allowed = stored.(*v1.Function).Spec.AllowLocal
	}
	for _, service := range fn.Spec.AllowLocal {
		if !slices.Contains(allowed, service) {
			return Forbidden(caller, "is limited to one namespace or has an expiry, and only a token with no limit can set --allow-local %s", service)
		}
	}
	return nil
}

// CheckCanPublish returns an error if the token is limited to one namespace and the topic is on an external broker.
// The topic may be nil.
func CheckCanPublish(caller v1.Token, topic *v1.TopicReference) error {
	isExternal := topic != nil && topic.MessageQueueType != v1.QueueBuiltIn
	if caller.Namespace != "" && isExternal {
		return Forbidden(caller, "is for one namespace, and the server's brokers are shared by all namespaces; use a built-in topic")
	}
	return nil
}

// MissingDestination returns the warning for a function that sends its results to a function that does not exist.
func MissingDestination(name string) string {
	return "its results go to function " + name + ", which does not exist; they become dead letters until you create it"
}
