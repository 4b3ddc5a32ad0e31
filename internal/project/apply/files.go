package apply

import (
	"context"
	"errors"
	"io"

	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/manifest"
)

// A FilesRequest asks for the resources in some manifests to be created or updated.
type FilesRequest struct {
	// Paths are files and directories. The path "-" stands for Stdin.
	Paths []string
	Stdin io.Reader
	// DryRun writes nothing.
	DryRun bool
}

// Files applies manifests, waits until they are in effect, and returns the plan that it followed.
// It writes nothing unless every resource is valid.
func Files(ctx context.Context, s *remote.Session, request FilesRequest) (Plan, error) {
	set := manifest.Set{Namespace: s.Namespace}
	var errs []error
	for _, path := range request.Paths {
		if path == "-" {
			errs = append(errs, set.Read("stdin", request.Stdin))
		} else {
			errs = append(errs, project.ReadError(set.ReadPath(path)))
		}
	}
	reportWarnings(s, &set)
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if len(set.Objects()) == 0 {
		return nil, errors.New("there are no resources to apply")
	}

	plan, err := NewPlan(ctx, s, set.Objects(), set.Position)
	if err != nil || request.DryRun {
		return plan, err
	}
	written, err := plan.Write(ctx, s)
	if err != nil {
		return nil, err
	}
	return plan, s.AwaitReady(ctx, remote.Lenient, written...)
}

func reportWarnings(s *remote.Session, set *manifest.Set) {
	for _, warning := range set.Warnings {
		s.Warnf("%s", warning)
	}
}
