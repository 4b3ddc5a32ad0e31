package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A functionPage is what all of a function's tabs show, and the data of one.
type functionPage struct {
	*visit
	Fn     *v1.Function
	Health health
	// Undo names the version that going back one release leads to, if there is one.
	Undo string
	Tab  string
	Data any
}

// tab returns the handler of a tab, whose template has its name.
func tab(name string, load func(*functionPage) (any, error)) func(*visit) error {
	return func(v *visit) error {
		namespace, function := v.function()
		fn, err := v.api.Functions(namespace).Get(v.ctx, function)
		if apierrors.IsNotFound(err) {
			return v.notFound(fmt.Sprintf("Namespace %s has no function named %s.", namespace, function))
		} else if err != nil {
			return err
		}
		p := &functionPage{visit: v, Fn: fn, Tab: name}
		stats, err := p.stats(recentStats.window, recentStats.step)
		if err != nil {
			return err
		}
		p.Health, p.Undo = healthOf(fn, stats, time.Now()), p.previous()
		if p.Data, err = load(p); err != nil {
			p.Data = sentence(err.Error()) // the other tabs may be of use
			return v.page(statusOf(err), fn.Name, "failed tab", p)
		}
		return v.page(http.StatusOK, fn.Name, name, p)
	}
}

type tabLink struct{ Name, Label, Path string }

func (p *functionPage) Tabs() []tabLink {
	return []tabLink{
		{"metrics", "Metrics", ""}, {"logs", "Logs", "/logs"}, {"call", "Call", "/call"}, {"triggers", "Triggers", "/triggers"},
		{"versions", "Versions", "/versions"}, {"build", "Build", "/build"}, {"letters", "Dead letters", "/letters"},
	}
}

func (p *functionPage) Path() string { return functionPath(p.Fn.Namespace, p.Fn.Name) }

// Target names the function on a command line.
func (p *functionPage) Target() string {
	if p.Fn.Namespace == "default" {
		return p.Fn.Name
	}
	return p.Fn.Name + " -n " + p.Fn.Namespace
}

func (p *functionPage) stats(window, step time.Duration) (v1.Stats, error) {
	all, err := p.api.Stats(p.ctx, p.Fn.Namespace, client.StatsOptions{Function: p.Fn.Name, Window: window, Step: step})
	if len(all) == 0 {
		return v1.Stats{}, err
	}
	return all[0], nil
}

// versions lists the function's, newest first.
func (p *functionPage) versions() ([]*v1.FunctionVersion, error) {
	found, err := p.api.FunctionVersions(p.Fn.Namespace).List(p.ctx, client.ListOptions{LabelSelector: v1.FunctionLabel + "=" + p.Fn.Name})
	versions := slices.DeleteFunc(found.Items, func(v *v1.FunctionVersion) bool { return v.Spec.FunctionUID != p.Fn.UID })
	slices.SortFunc(versions, func(a, b *v1.FunctionVersion) int { return cmp.Compare(b.Spec.Sequence, a.Spec.Sequence) })
	return versions, err
}

// changing reports whether the function asks for other code or settings than those that serve.
func (p *functionPage) changing() bool {
	return p.Fn.Status.Version != p.Fn.Status.LatestVersion || p.awaitsBuild()
}

func (p *functionPage) awaitsBuild() bool {
	return condition.Ready(p.Fn).Reason == v1.ReasonPackageNotReady
}

// Evidence is the tab that says more about the function's trouble.
func (p *functionPage) Evidence() tabLink {
	if p.awaitsBuild() {
		return tabLink{"build", "See the build", "/build"}
	}
	return tabLink{"logs", "See the logs", "/logs"}
}

// previous returns the version that serves if a later one is failing or on its way, and otherwise the one before.
func (p *functionPage) previous() string {
	status := &p.Fn.Status
	if status.Version == "" || p.changing() {
		return status.Version
	}
	serving, err := p.api.FunctionVersions(p.Fn.Namespace).Get(p.ctx, status.Version)
	if err != nil {
		return "" // the tab of versions says why
	}
	return serving.Spec.Previous
}

// A rollbackButton is the data of its template.
type rollbackButton struct{ Path, Function, Version, Label string }

func (p *functionPage) RollbackButton(version, label string) rollbackButton {
	return rollbackButton{p.Path(), p.Fn.Name, version, label}
}

// users lists the objects of a kind that refer to the function.
func users[T v1.Object](p *functionPage) ([]T, error) {
	all, err := list[T](p.visit, p.Fn.Namespace)
	return slices.DeleteFunc(all, func(obj T) bool { return !kind.Uses(obj, kind.Function, p.Fn.Name) }), err
}
