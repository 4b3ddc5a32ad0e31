package apply

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/project/specdir"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// maxParallelLoads limits how many functions are loaded at once to check them. It equals the default size of a warm pool,
// so that no load waits for a runtime to start.
const maxParallelLoads = 3

// A SpecRequest asks for a spec directory to be applied.
type SpecRequest struct {
	Directory specdir.Options
	// CheckReferences requires the objects that the resources depend on to exist.
	CheckReferences bool
	// AllowConflicts takes over stored objects that this directory did not apply.
	AllowConflicts bool
	// LabelWithCommit labels each resource with the git commit of the directory.
	LabelWithCommit bool
	// Prune deletes the objects that the directory applied earlier and no longer defines.
	Prune bool
	// Wait waits for builds, and until the changes are in effect.
	Wait bool
	// DryRun writes nothing.
	DryRun bool
}

// A SpecResult describes what applying a spec directory did, or in a dry run would do.
type SpecResult struct {
	Plan Plan
	// Changed is set if anything was written, deleted or built again.
	Changed bool
	// SourceRoots are the directories that the archives' files come from. They may be set even with an error.
	SourceRoots []string
}

// Spec applies a spec directory. It writes nothing unless the whole directory is valid.
func Spec(ctx context.Context, s *remote.Session, request SpecRequest) (SpecResult, error) {
	app, err := prepare(ctx, s, request)
	defer app.packed.Discard()
	result := SpecResult{SourceRoots: app.packed.Roots}
	if err != nil {
		return result, err
	}
	var obsolete []v1.Object
	if request.Prune {
		obsolete, err = listAll(ctx, s, func(obj v1.Object) bool { return app.dir.Owns(obj) && !app.dir.Defines(obj) })
		if err != nil {
			return result, err
		}
	}
	result.Plan = slices.Concat(app.plan, deletions(obsolete))
	if request.DryRun {
		return result, nil
	}

	objects, err := app.write(ctx, s)
	if err != nil {
		return result, err
	}
	result.Changed = result.Plan.HasChanges() || slices.ContainsFunc(objects, remote.HasFailedBuild)
	switch {
	case !request.Wait:
		return result, deleteAll(ctx, s, obsolete)
	case len(obsolete) == 0:
		return result, awaitAndLoad(ctx, s, remote.Lenient, objects)
	}
	return result, awaitAndPrune(ctx, s, objects, obsolete)
}

// ValidateSpec checks a spec directory and the files that it names, and returns how many resources it defines.
// If the session has a client, it also checks the directory against the server.
func ValidateSpec(ctx context.Context, s *remote.Session, request SpecRequest) (int, error) {
	app, err := prepare(ctx, s, request)
	defer app.packed.Discard()
	if err != nil {
		return 0, err
	}
	return len(app.dir.Objects()), nil
}

// An application is a spec directory that has been read, packed and compared with the server.
type application struct {
	dir    *specdir.Directory
	packed specdir.Packed
	plan   Plan
}

// prepare reports every problem that it finds. Even with an error, the caller must discard the application's archives.
func prepare(ctx context.Context, s *remote.Session, request SpecRequest) (app application, err error) {
	var commit labels.Set
	if request.LabelWithCommit {
		commit, err = commitLabel(ctx, request.Directory.Root())
		if err != nil {
			return app, err
		}
	}
	app.dir, err = specdir.Read(request.Directory)
	defer reportWarnings(s, &app.dir.Set)
	if err != nil {
		return app, err
	}
	app.dir.MarkOwned()
	for _, obj := range app.dir.Objects() {
		obj.SetLabels(labels.Merge(obj.GetLabels(), commit))
	}

	app.packed, err = app.dir.Pack()
	errs := []error{err}
	for _, code := range app.packed.Archives {
		s.NoteWithheld(code)
	}
	if request.CheckReferences {
		errs = append(errs, app.dir.CheckReferences(func(k *kind.Kind, key store.Key) bool { return app.existsElsewhere(ctx, s, k, key) }))
	}
	if s.Client == nil {
		return app, errors.Join(errs...)
	}
	app.plan, err = NewPlan(ctx, s, app.dir.Objects(), app.dir.Position)
	errs = append(errs, err)
	if !request.AllowConflicts {
		errs = append(errs, app.checkConflicts())
	}
	return app, errors.Join(errs...)
}

func commitLabel(ctx context.Context, dir string) (labels.Set, error) {
	commit, err := exec.CommandContext(ctx, "git", "-C", dir, "describe", "--always", "--abbrev=40", "--exclude=*", "--dirty").Output()
	if err != nil {
		return nil, fmt.Errorf("--commitlabel needs git, and a commit in %s: %w", dir, err)
	}
	return labels.Set{"commit": strings.TrimSpace(string(commit))}, nil
}

// existsElsewhere reports whether the server has an object that did not come from the directory.
// An object that the directory applied earlier, and no longer defines, does not count, since it may be pruned.
func (app *application) existsElsewhere(ctx context.Context, s *remote.Session, k *kind.Kind, key store.Key) bool {
	if s.Client == nil {
		return false
	}
	stored, _ := s.Lookup(ctx, k, key) // if the server is failing, planning reports that
	return stored != nil && !app.dir.Owns(stored)
}

// checkConflicts returns an error for each stored object that the plan would overwrite, and that the directory does not own.
func (app *application) checkConflicts() error {
	var errs []error
	for _, step := range app.plan {
		if step.Stored == nil || app.dir.Owns(step.Stored) || kind.IsAutomatic(step.Stored) {
			continue
		}
		origin := "was not applied from a spec directory"
		if owner := specdir.Owner(step.Stored); owner.UID != "" {
			origin = fmt.Sprintf("belongs to the spec directory of %s (%s)", owner.Name, owner.UID)
		}
		errs = append(errs, fmt.Errorf("%s: %s exists, and %s; rename it, or take it over with --allowconflicts",
			app.dir.Position(step.Wanted, "metadata.name"), kind.Title(step.Wanted), origin))
	}
	return errors.Join(errs...)
}

// write uploads the archives, writes the objects that differ, and retries the builds that failed. It returns the objects to wait for.
func (app *application) write(ctx context.Context, s *remote.Session) ([]v1.Object, error) {
	var changes Plan
	var unchanged []v1.Object
	for _, step := range app.plan {
		if err := app.uploadArchives(ctx, s, step); err != nil {
			return nil, fmt.Errorf("%s: %w", app.dir.Position(step.Wanted, ""), err)
		}
		if step.isChange() {
			changes = append(changes, step)
		} else {
			unchanged = append(unchanged, step.Stored)
		}
	}
	written, err := changes.Write(ctx, s)
	if err != nil {
		return nil, err
	}
	objects := appendMissing(unchanged, written)
	slices.SortStableFunc(objects, kind.Compare)
	for _, obj := range objects {
		if err := s.RetryFailedBuild(ctx, obj); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func (app *application) uploadArchives(ctx context.Context, s *remote.Session, step Step) error {
	stored, _ := step.Stored.(*v1.Package)
	for _, code := range app.packed.ByPackage[step.Wanted] {
		if remote.HasCode(stored, code) {
			continue
		}
		if err := s.UploadCode(ctx, step.Wanted.GetNamespace(), code); err != nil {
			return err
		}
	}
	return nil
}

// awaitAndLoad waits for some objects, and then loads each function among them that has never been loaded.
// The server does not try a function's first version before it serves, so only a load shows whether its code works.
func awaitAndLoad(ctx context.Context, s *remote.Session, strictness remote.Strictness, objects []v1.Object) error {
	if err := s.AwaitReady(ctx, strictness, objects...); err != nil {
		return err
	}
	errs := make([]error, len(objects))
	var loads errgroup.Group
	loads.SetLimit(maxParallelLoads)
	for i, obj := range objects {
		if kind.Of(obj) == kind.Function {
			loads.Go(func() error {
				errs[i] = loadIfUntried(ctx, s, obj)
				return nil
			})
		}
	}
	_ = loads.Wait() // each error is in errs
	return errors.Join(errs...)
}

func loadIfUntried(ctx context.Context, s *remote.Session, function v1.Object) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	fn, err := s.Client.Functions(function.GetNamespace()).Get(ctx, function.GetName())
	if err == nil && condition.Ready(fn).IsTrue() && !condition.Of(fn, v1.ConditionHealthy).IsTrue() {
		err = s.Client.Load(ctx, fn.Namespace, fn.Name)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", kind.Title(function), s.DescribeTimeout(err, function))
	}
	return nil
}
