package console

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// buildTab is the template data for the Build tab.
type buildTab struct {
	*v1.Package
	Health health
}

// loadBuildTab fetches the function's package and the state of its build. It returns nil if the function has no package.
func loadBuildTab(page *functionPage) (any, error) {
	fn := page.Function
	if kind.IsContainer(&fn.Spec) {
		return nil, nil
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
