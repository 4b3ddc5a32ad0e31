package deployment

import (
	"context"
	"fmt"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/projectfile"
	"github.com/stokefn/stoke/internal/project/remote"
)

// This file chooses the namespace of a project's stage, and refuses a deploy that would go to the wrong place.

// useNamespace makes the App work in the stage's namespace. Call it once the App has connected.
func (p Project) useNamespace(a *command.App) error {
	if p.Stage == nil {
		return nil
	}
	if a.GlobalFlags.Changed("namespace") && a.Namespace != p.Stage.Namespace {
		return command.Usagef("stage %s is in namespace %s, and -n names %s; leave out one of the two flags", p.Stage.Name, p.Stage.Namespace, a.Namespace)
	}
	a.Namespace = p.Stage.Namespace
	return nil
}

// checkNotAStage refuses to deploy without a stage into the namespace of a stage. That would remove the stage's host and settings.
func (p Project) checkNotAStage(namespace string) error {
	for _, stage := range p.Stages {
		if p.Stage == nil && stage.Namespace == namespace {
			return command.Usagef("namespace %s belongs to stage %s; add --stage %[2]s, or choose another namespace with -n", namespace, stage.Name)
		}
	}
	return nil
}

// checkNotExposed refuses to deploy without a stage if some stage protects a function that would be public otherwise.
// A forgotten --stage must not publish that function. Naming a namespace with -n shows that the user means it.
func (p Project) checkNotExposed(a *command.App) error {
	if p.Stage != nil || a.GlobalFlags.Changed("namespace") {
		return nil
	}
	for _, stage := range p.Stages {
		for _, function := range p.Functions {
			if !isProtected(function) && isProtected(function.In(&stage)) {
				return command.Usagef("only stage %s protects function %s, so a deploy with no stage would make it public; add --stage, or name a namespace with -n",
					stage.Name, function.Name)
			}
		}
	}
	return nil
}

func isProtected(function projectfile.Function) bool {
	for _, key := range []string{"require-token", "no-route"} {
		if setting, isSet := function.Setting(key); isSet && setting.Values[0] == "true" {
			return true
		}
	}
	return false
}

// checkNotOtherStage refuses to replace another stage that has the same namespace. Such stages are meant for different servers.
func (p Project) checkNotOtherStage(ctx context.Context, a *command.App) error {
	for _, other := range p.Stages {
		if p.Stage == nil || other.Name == p.Stage.Name || other.Namespace != p.Stage.Namespace {
			continue
		}
		deployed, err := p.lastDeployedStage(ctx, a)
		if err != nil {
			return err
		}
		if deployed == other.Name {
			return fmt.Errorf("stage %s is deployed in namespace %s of this server; give stage %s another namespace, or choose another server",
				other.Name, other.Namespace, p.Stage.Name)
		}
	}
	return nil
}

// lastDeployedStage returns the stage of the project's last successful deploy to the App's namespace, or "".
func (p Project) lastDeployedStage(ctx context.Context, a *command.App) (string, error) {
	releases, err := remote.List[*v1.Release](ctx, a.Session(), a.Namespace)
	var last v1.ReleaseSpec
	for _, release := range releases {
		isDeploy := release.Spec.Subject == p.Name && release.Spec.Rollback == nil && release.Status.Phase == v1.ReleaseSucceeded
		if isDeploy && release.Spec.Number > last.Number {
			last = release.Spec
		}
	}
	return last.Stage, err
}
