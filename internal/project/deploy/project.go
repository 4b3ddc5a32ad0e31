package deploy

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// A ProjectRequest asks for all the functions of a project to be released together.
// A setting that the project's last release had, and that the request no longer has, is reset.
type ProjectRequest struct {
	Name string
	// Stage is the name of the stage, or "".
	Stage string
	// Dir is the directory of the project's file.
	Dir       string
	Functions []*Request
	// LeftOut are the paths of files that are not packed with any function.
	LeftOut []string
}

// Project deploys a project, and waits until all of it serves. It deletes the objects that the project no longer has.
func Project(ctx context.Context, s *remote.Session, request *ProjectRequest, dryRun bool) (Result, error) {
	var deployments []*deployment
	defer func() {
		for _, d := range deployments {
			d.code.Discard()
		}
	}()
	var errs []error
	environments := map[string]*v1.EnvironmentSpec{}
	for _, function := range request.Functions {
		d := &deployment{Session: s, request: function, project: request, environments: environments}
		deployments = append(deployments, d)
		err := d.plan(ctx)
		if errors.As(err, new(*apierrors.StatusError)) {
			return Result{}, err
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return Result{}, err
	}

	spec := v1.ReleaseSpec{Subject: request.Name, Stage: request.Stage, Prune: true}
	spec.Commit, _ = remote.DescribeCommit(ctx, request.Dir) // A project need not be in a repository.
	result, err := submit(ctx, s, spec, deployments, dryRun)
	if err != nil || dryRun {
		return result, request.addPositions(err)
	}
	s.NoteEffects(result.Release, IsNotable)
	result.noteWhatRuns(s)
	return result, nil
}

// IsNotable reports whether a user wants to hear what a project's release did to an object. Packages are a detail of their functions.
func IsNotable(obj v1.ReleasedObject) bool {
	return remote.IsChanged(obj) && obj.Kind != kind.Package.Name
}

// subjectOfLine matches the beginning of a line of the server's errors that is about one function, or about one of its objects.
var subjectOfLine = regexp.MustCompile(`(?m)^(?:(function|route|timer|mqtrigger) ([a-z0-9-]+)|package ([a-z0-9-]+)-[0-9a-f]{10}|([a-z0-9-]+)-v[0-9]+ failed)\b`)

// keyForNoun gives the key of a project's function that each kind of trigger comes from.
var keyForNoun = map[string]string{kind.HTTPTrigger.Noun: "url", kind.TimeTrigger.Noun: "cron", kind.MessageQueueTrigger.Noun: "topic"}

// addPositions puts the place in the project's file before each line of an error that is about one of the project's functions.
func (p *ProjectRequest) addPositions(err error) error {
	if err == nil {
		return nil
	}
	message := subjectOfLine.ReplaceAllStringFunc(err.Error(), func(subject string) string {
		match := subjectOfLine.FindStringSubmatch(subject)
		name := match[2] + match[3] + match[4]
		i := slices.IndexFunc(p.Functions, func(function *Request) bool { return function.Name == name })
		if i < 0 {
			return subject
		}
		return fmt.Sprintf("%s: %s", p.Functions[i].Position(keyForNoun[match[1]]), subject)
	})
	return project.Reword(err, "%s", message)
}
