package deploy

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/fieldmask"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// This file plans a function's route, timer and message queue trigger. Each has the function's name.

func (d *deployment) hasRoute() bool { return d.function.Annotations[kind.NoRouteAnnotation] == "" }

// newTrigger fills in the metadata and the target of an empty trigger, and returns it.
func newTrigger[T v1.Object](d *deployment, trigger T) T {
	meta := deployedMeta(d.Namespace, d.name, d.name)
	trigger.SetNamespace(meta.Namespace)
	trigger.SetName(meta.Name)
	trigger.SetLabels(meta.Labels)
	kind.Target(trigger).Name = d.name
	return trigger
}

// deleteIfDeployed adds a change that deletes a trigger, unless something other than a deploy has made that trigger.
func (d *deployment) deleteIfDeployed(empty v1.Object) {
	d.changes = append(d.changes, client.NewChange(v1.ActionDelete, newTrigger(d, empty)))
}

func (d *deployment) planRoute(ctx context.Context) error {
	switch {
	case !d.hasRoute():
		d.deleteIfDeployed(&v1.HTTPTrigger{})
		return nil
	case d.project != nil:
		return d.declareRoute()
	}
	stored, err := remote.Find[*v1.HTTPTrigger](ctx, d.Session, d.name)
	if err != nil {
		return err
	}
	if stored == nil {
		route := newTrigger(d, &v1.HTTPTrigger{})
		route.Spec.Prefix = d.namespacePrefix() + "/" + d.name
		fields, err := d.editRoute(route)
		d.addRoute(route, fields...)
		return err
	}

	if !kind.Uses(stored, kind.Function, d.name) {
		return fmt.Errorf("%s exists and calls another function; choose another --name, or add --no-route", kind.Title(stored))
	}
	route := kind.WithoutServerAnnotations(stored)
	fields, err := d.editRoute(route)
	// A route that is not served is part of the release even with no flags, so that the deploy reports why.
	if len(fields) > 0 || condition.Of(stored, v1.ConditionAdmitted).IsFalse() {
		d.changes = append(d.changes, client.NewChange(v1.ActionUpdate, route, fields...))
	}
	return err
}

// addRoute adds a route that may be new. A workflow gets a new route only if the request asks for a route.
func (d *deployment) addRoute(route *v1.HTTPTrigger, fields ...string) {
	d.add(route, fields...)
	d.changes[len(d.changes)-1].UnlessWorkflow = d.request.HasRoute == nil
}

// declareRoute adds the route of a project's function. Without a host, the route's path begins with the namespace,
// so that the stages of a project can share a server.
func (d *deployment) declareRoute() error {
	route := newTrigger(d, &v1.HTTPTrigger{})
	route.Spec.Prefix = "/" + d.name
	fields, err := d.editRoute(route)
	if err != nil {
		return err
	}
	if prefix := d.namespacePrefix(); route.Spec.Host == "" && prefix != "" {
		for _, path := range []*string{&route.Spec.Prefix, &route.Spec.RelativeURL} {
			if *path == "/" {
				*path = prefix
			} else if *path != "" {
				*path = prefix + "/" + strings.TrimPrefix(*path, "/")
			}
		}
	}
	d.addRoute(route, append(fields, "spec.prefix", "spec.relativeurl")...)
	return nil
}

// namespacePrefix returns the beginning of the paths in the session's namespace. It is empty for the default namespace.
func (d *deployment) namespacePrefix() string {
	if d.Namespace == metav1.NamespaceDefault {
		return ""
	}
	return "/" + d.Namespace
}

// editRoute applies the request's settings to a route, and returns the fields that they set.
func (d *deployment) editRoute(route *v1.HTTPTrigger) ([]string, error) {
	edit := func(route *v1.HTTPTrigger) error { return applyEdit(d.request.EditRoute, route) }
	fields, err := fieldmask.SetBy(edit, route)
	if err != nil {
		return nil, err
	}
	if err := edit(route); err != nil {
		return nil, err
	}
	return fields, remote.Validate(route)
}

func (d *deployment) planTimer(context.Context) error {
	timer := &v1.TimeTrigger{}
	return d.planEventTrigger(timer, d.request.Cron, &timer.Spec.Cron, "spec.cron")
}

func (d *deployment) planTopic(context.Context) error {
	trigger := &v1.MessageQueueTrigger{}
	return d.planEventTrigger(trigger, d.request.Topic, &trigger.Spec.Topic, "spec.topic")
}

// planEventTrigger adds the change for a trigger that has one setting. field points to that setting in the empty trigger,
// and path names it. A nil value leaves the stored trigger alone, and an empty value deletes it.
func (d *deployment) planEventTrigger(trigger v1.Object, value, field *string, path string) error {
	if value == nil {
		return nil
	}
	if *value == "" {
		d.deleteIfDeployed(trigger)
		return nil
	}
	*field = *value
	if err := remote.Validate(newTrigger(d, trigger)); err != nil {
		return err
	}
	d.add(trigger, path)
	return nil
}
