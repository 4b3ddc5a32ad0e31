package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A Result describes what a deploy did, or in a dry run would do.
type Result struct {
	// Release is nil for a dry run, and Diff is set only for a dry run.
	Release *v1.Release
	Diff    string
	// URLs has the URL of each function that has a route, by the function's name.
	URLs map[string]string
}

// WhatRuns returns a line for each function that the release has loaded. The line says what the function runs, and why.
func (r Result) WhatRuns() []string {
	var lines []string
	for _, obj := range r.Release.Status.Objects {
		if obj.Runs != "" {
			lines = append(lines, obj.Name+" runs "+obj.Runs)
		}
	}
	return lines
}

func (r Result) noteWhatRuns(s *remote.Session) {
	for _, line := range r.WhatRuns() {
		s.Notef("%s", line)
	}
}

// Function deploys one function, and waits until it serves.
func Function(ctx context.Context, s *remote.Session, request *Request, dryRun bool) (Result, error) {
	commit := make(chan string, 1)
	go func() { commit <- commitOf(ctx, request) }()
	d := &deployment{Session: s, request: request, environments: map[string]*v1.EnvironmentSpec{}}
	defer func() { d.code.Discard() }()
	if err := d.plan(ctx); err != nil {
		return Result{}, err
	}

	spec := v1.ReleaseSpec{Subject: v1.FunctionSubjectPrefix + d.name, Commit: <-commit}
	result, err := submit(ctx, s, spec, []*deployment{d}, dryRun)
	if err != nil || dryRun {
		return result, d.addAdviceOnWhatToRun(err)
	}
	s.NoteEffects(result.Release, func(obj v1.ReleasedObject) bool { return obj.Kind != kind.Package.Name })
	result.noteWhatRuns(s)
	if lines := result.WhatRuns(); len(lines) > 0 && strings.HasPrefix(lines[0], d.name+" runs the workflow ") {
		s.Notef("start a run with 'stoke workflow run %s'", d.name)
	}
	return result, d.noteNextRun(ctx)
}

// commitOf returns the git commit of a request's code, or "" if there is none.
func commitOf(ctx context.Context, request *Request) string {
	if pack.IsURL(request.Path) {
		return ""
	}
	commit, _ := remote.DescribeCommit(ctx, request.Dir()) // Code need not be in a repository.
	return commit
}

// submit uploads the code of some deployments, and releases their changes together.
func submit(ctx context.Context, s *remote.Session, spec v1.ReleaseSpec, deployments []*deployment, dryRun bool) (Result, error) {
	for _, d := range deployments {
		spec.Changes = append(spec.Changes, d.changes...)
	}
	if dryRun {
		preview, err := s.PreviewRelease(ctx, s.Namespace, spec)
		return Result{Diff: preview.Diff}, err
	}
	for _, d := range deployments {
		if err := d.upload(ctx); err != nil {
			return Result{}, err
		}
	}
	release, err := s.Release(ctx, s.Namespace, spec, remote.FollowCanary)
	if err != nil {
		return Result{Release: release}, err
	}

	result := Result{Release: release, URLs: map[string]string{}}
	for _, d := range deployments {
		if !d.hasRoute() {
			continue
		}
		url, err := s.Client.RouteURL(ctx, s.Namespace, d.name)
		if apierrors.IsNotFound(err) {
			continue // The function is a workflow, or someone deleted the route while the release ran.
		}
		if err != nil {
			return result, err
		}
		result.URLs[d.name] = url
	}
	return result, nil
}

// upload uploads code that is too large for its package, unless the server has that code already.
func (d *deployment) upload(ctx context.Context) error {
	if !d.code.NeedsUpload() {
		return nil
	}
	stored, err := remote.Find[*v1.Package](ctx, d.Session, d.pkg.Name)
	if err != nil || remote.HasCode(stored, d.code) {
		return err
	}
	return d.UploadCode(ctx, d.Namespace, d.code)
}

// addAdviceOnWhatToRun explains a failed load that the wrong choice of what to run may have caused.
func (d *deployment) addAdviceOnWhatToRun(err error) error {
	if d.request.SaysWhatToRun || remote.FailureReason(err) != v1.ReasonLoadFailed {
		return err
	}
	const format = "%w\nThe %s is %s, from an earlier deploy; --%s '' clears it"
	switch spec := &d.function.Spec; {
	case spec.Static != "":
		return fmt.Errorf(format, err, "static directory", spec.Static, "static")
	case spec.Command != "":
		return fmt.Errorf(format, err, "command", spec.Command, "command")
	case spec.Package.FunctionName != "":
		return fmt.Errorf(format, err, "entry point", spec.Package.FunctionName, "entrypoint")
	case slices.Contains(d.source.Names, "index.html"):
		// Stoke never guesses that a script is for the browser, because a wrong guess would publish a server's source.
		return fmt.Errorf("%w\nFor a website, add --static DIRECTORY, such as the build's dist or '.'. Every file in that directory becomes public", err)
	}
	return err
}

func (d *deployment) noteNextRun(ctx context.Context) error {
	if d.request.Cron == nil || *d.request.Cron == "" {
		return nil
	}
	timer, err := remote.Find[*v1.TimeTrigger](ctx, d.Session, d.name)
	if timer != nil {
		d.Notef("next run at %s", timer.Status.NextRun.Local().Format(time.RFC3339))
	}
	return err
}
