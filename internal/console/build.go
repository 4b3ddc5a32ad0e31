package console

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// buildTab is the template data for the Build tab.
type buildTab struct {
	*v1.Package
	Health health
}

// failedBuild returns the build that made the function's last release fail, or nil.
func (p *functionPage) failedBuild() *v1.ReleaseBuild {
	release := p.History.FailedRelease
	if release == nil || condition.Ready(release).Reason != v1.ReasonBuildFailed {
		return nil
	}
	return release.Status.Build
}

// loadBuildTab fetches the function's package and the state of its build. It returns nil if the function has no package.
func loadBuildTab(page *functionPage) (any, error) {
	fn := page.Function
	if kind.IsContainer(&fn.Spec) {
		return nil, nil
	}
	if build := page.failedBuild(); build != nil {
		// The failed release has deleted its package, and has kept only the package's name and log.
		tab := buildTab{Package: &v1.Package{}, Health: health{Severity: severityBad, Label: "Failed"}}
		tab.Name = build.Package
		tab.Status.BuildLog = build.Log
		tab.Status.LastUpdateTimestamp = page.History.FailedRelease.Status.FinishedAt
		return tab, nil
	}
	pkg, err := page.api.Packages(fn.Namespace).Get(page.ctx, fn.Spec.Package.PackageRef.Name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	tab := buildTab{Package: pkg}
	tab.Health, err = page.fetchHealthOf(pkg)
	if err != nil {
		return nil, err
	}
	switch pkg.Status.BuildStatus {
	case v1.BuildRunning:
		tab.Health.setBadge(severityBusy, "Building")
	case v1.BuildSucceeded:
		tab.Health.setBadge(severityGood, "Built")
	case v1.BuildFailed:
		tab.Health.setBadge(severityBad, "Failed")
	}
	return tab, nil
}
