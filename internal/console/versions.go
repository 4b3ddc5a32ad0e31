package console

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// rollbackPatience is how long a rollback's answer waits for it to take effect.
const rollbackPatience = 20 * time.Second

type versionsTab struct {
	Versions []version
	Aliases  []*v1.FunctionAlias
	Canaries []canary
}

type version struct {
	*v1.FunctionVersion
	Health    health
	Aliases   []string
	Published string
	// Action is the label of the button that makes it serve, if it can.
	Action string
}

// A canary is a function's own or a route's, in words.
type canary struct {
	Title, From, To string
	Weight          int
	Health          health
}

func loadVersions(p *functionPage) (any, error) {
	versions, versionsErr := p.versions()
	aliases, aliasesErr := users[*v1.FunctionAlias](p)
	configs, configsErr := list[*v1.CanaryConfig](p.visit, p.Fn.Namespace)
	t, status := versionsTab{Aliases: aliases}, &p.Fn.Status
	var serving int64
	if i := slices.IndexFunc(versions, func(v *v1.FunctionVersion) bool { return v.Name == status.Version }); i >= 0 {
		serving = versions[i].Spec.Sequence
	}
	for _, v := range versions {
		t.Versions = append(t.Versions, p.describeVersion(v, serving, aliases))
	}
	if c := status.Canary; c != nil {
		t.Canaries = append(t.Canaries, describeCanary("Release of "+shortVersion(c.Version), shortVersion(status.Version), shortVersion(c.Version), c.CanaryProgress))
	}
	for _, c := range configs {
		if s := &c.Spec; kind.CalleeOf(s.NewFunction).Function == p.Fn.Name || kind.CalleeOf(s.OldFunction).Function == p.Fn.Name {
			described := describeCanary(c.Name+", on route "+s.Trigger, s.OldFunction, s.NewFunction, c.Status.CanaryProgress)
			described.Health.Message = cmp.Or(described.Health.Message, condition.Ready(c).Message)
			t.Canaries = append(t.Canaries, described)
		}
	}
	return t, cmp.Or(versionsErr, aliasesErr, configsErr)
}

func (p *functionPage) describeVersion(v *v1.FunctionVersion, serving int64, aliases []*v1.FunctionAlias) version {
	d, status := version{FunctionVersion: v, Action: "Roll back"}, &p.Fn.Status
	if v.Spec.Sequence > serving {
		d.Action = "Roll forward"
	}
	switch ready := condition.Ready(v); {
	case v.Name == status.Version:
		if d.Health, d.Action = (health{good, "Serving", ""}), ""; p.changing() {
			d.Action = "Roll back" // which gives up the later one
		}
	case status.Canary != nil && status.Canary.Version == v.Name && status.Canary.Status == v1.CanaryPending:
		d.Health, d.Action = health{busy, "Canary", ""}, ""
	case ready.Reason == v1.ReasonCanaryFailed:
		d.Health = health{warn, "Canary failed", ready.Message}
	case ready.IsFalse():
		d.Health, d.Action = health{bad, "Failed to load", ready.Message}, ""
	case !ready.IsTrue() && v.Name == status.LatestVersion:
		d.Health, d.Action = health{busy, "Loading", ""}, ""
	}
	if description, published := v.Annotations[v1.PublishedAnnotation]; published {
		d.Published = strings.TrimSuffix("Published: "+description, ": ")
	}
	for _, alias := range aliases {
		if alias.Status.ResolvedVersion == v.Name || alias.Status.SecondaryVersion == v.Name {
			d.Aliases = append(d.Aliases, alias.Name)
		}
	}
	return d
}

func describeCanary(title, from, to string, progress v1.CanaryProgress) canary {
	h := health{busy, "Running", progress.Message}
	switch progress.Status {
	case v1.CanarySucceeded:
		h.Tone, h.Label = good, "Promoted"
	case v1.CanaryFailed:
		h.Tone, h.Label = warn, "Rolled back"
	case v1.CanaryAborted:
		h.Tone, h.Label = idle, "Aborted"
	}
	return canary{title, from, to, progress.Weight, h}
}

func rollback(v *visit) error {
	namespace, name := v.function()
	to := kind.VersionName(name, v.r.PostFormValue("version"))
	if to == "" {
		return apierrors.NewBadRequest("name the version to roll back to")
	} else if _, err := v.api.Rollback(v.ctx, namespace, name, to); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(v.ctx, rollbackPatience)
	defer cancel()
	fn, err := v.api.Functions(namespace).Await(ctx, name, func(fn *v1.Function) bool {
		ready := condition.Ready(fn)
		return fn.Status.LatestVersion == to && (ready.IsFalse() || (ready.IsTrue() && fn.Status.Version == to))
	})
	switch {
	case ctx.Err() != nil:
		return v.say("%s is still loading, and will serve once it has.", to)
	case err != nil:
		return err
	case condition.Ready(fn).IsFalse():
		return apierrors.NewServiceUnavailable("the rollback is not in effect: " + condition.Ready(fn).Message)
	}
	return v.say("%s now serves.", to)
}
