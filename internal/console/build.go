package console

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

type buildTab struct {
	*v1.Package
	Health health
}

// loadBuild returns nil for a function that has no package.
func loadBuild(p *functionPage) (any, error) {
	if kind.IsContainer(&p.Fn.Spec) {
		return nil, nil
	}
	pkg, err := p.api.Packages(p.Fn.Namespace).Get(p.ctx, p.Fn.Spec.Package.PackageRef.Name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	t := buildTab{pkg, healthOfObject(pkg)}
	switch pkg.Status.BuildStatus {
	case v1.BuildRunning:
		t.Health.Tone, t.Health.Label = busy, "Building"
	case v1.BuildSucceeded:
		t.Health.Tone, t.Health.Label = good, "Built"
	case v1.BuildFailed:
		t.Health.Tone, t.Health.Label = bad, "Failed"
	}
	return t, nil
}
