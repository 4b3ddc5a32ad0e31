// Package local is the one-machine backend: a data directory, SQLite, and
// runtimes as child processes.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sqlstore"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/blob"
	"github.com/stokefn/stoke/internal/storage/sqlite"
)

// A Backend is an open data directory. Whoever holds its lock leads.
type Backend struct {
	Store *sqlstore.Store
	Blobs *blob.Dir

	dir    string
	limits limit.Set
	lock   *flock.Flock
}

// Open locks and opens a data directory, creating it if need be.
func Open(ctx context.Context, dir string, limits limit.Set) (_ *Backend, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	if err := checkOurs(dir); err != nil {
		return nil, err
	}
	b := &Backend{dir: dir, limits: limits, lock: flock.New(filepath.Join(dir, lockFile))}
	if locked, err := b.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock the data directory: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another server is using %s; stop it, or choose another --data-dir", dir)
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, b.Close())
		}
	}()

	// Starting with what is left, or with an older copy, would lose acknowledged writes without a word.
	if b.Store, err = openStore(ctx, dir); errors.Is(err, sqlite.ErrDamaged) {
		return nil, fmt.Errorf("%w; put back a copy of the data directory, or move stoke.db* out of it, start the server and 'stoke restore' a dump", err)
	} else if err != nil {
		return nil, err
	}
	if b.Blobs, err = blob.OpenDir(filepath.Join(dir, "archives")); err != nil {
		return nil, err
	}
	return b, nil
}

const lockFile, databaseFile = "stoke.lock", "stoke.db"

func openStore(ctx context.Context, dir string) (*sqlstore.Store, error) {
	// SQLite takes an empty file for a new database. The archives' directory is made after the database has been.
	path := filepath.Join(dir, databaseFile)
	_, isNew := os.Stat(filepath.Join(dir, "archives"))
	if info, err := os.Stat(path); err == nil && info.Size() == 0 && isNew == nil {
		return nil, fmt.Errorf("open %s: %w: the file is empty", path, sqlite.ErrDamaged)
	}
	return sqlstore.Open(ctx, path)
}

// checkOurs keeps the server from clearing a "run" directory that someone else made.
func checkOurs(dir string) error {
	_, lockErr := os.Stat(filepath.Join(dir, lockFile))
	_, dbErr := os.Stat(filepath.Join(dir, databaseFile))
	if _, err := os.Stat(filepath.Join(dir, "run")); err == nil && lockErr != nil && dbErr != nil {
		return fmt.Errorf("%s holds other files and is not a Stoke data directory; choose another --data-dir", dir)
	}
	return nil
}

// Close closes the database and gives up the lock.
func (b *Backend) Close() error {
	var errs []error
	if b.Store != nil {
		errs = append(errs, b.Store.Close())
	}
	return errors.Join(append(errs, b.lock.Close())...)
}

// Ignored maps the fields that mean nothing on one machine to whether obj sets them.
func Ignored(obj v1.Object) map[string]bool {
	switch obj := obj.(type) {
	case *v1.Environment:
		s := &obj.Spec
		runtime, builder := cmp.Or(s.Runtime.Container.DeepCopy(), &corev1.Container{}), cmp.Or(s.Builder.Container.DeepCopy(), &corev1.Container{})
		ignored := map[string]bool{
			"spec.runtime.podspec":    s.Runtime.PodSpec != nil,
			"spec.builder.podspec":    s.Builder.PodSpec != nil,
			"spec.resources.requests": len(s.Resources.Requests) > 0,
			"spec.imagepullsecret":    s.ImagePullSecret != "",

			"spec.runtime.container.env[].valueFrom": kind.HasValueFrom(runtime.Env),
			"spec.builder.container.env[].valueFrom": kind.HasValueFrom(builder.Env),
		}
		runtime.Name, runtime.Command, runtime.Args, runtime.Env, runtime.WorkingDir, builder.Name, builder.Env = "", nil, nil, nil, "", "", nil
		ignored["spec.runtime.container (other than command, args, env and workingDir)"] = !equality.Semantic.DeepEqual(*runtime, corev1.Container{})
		ignored["spec.builder.container (other than env)"] = !equality.Semantic.DeepEqual(*builder, corev1.Container{})
		return ignored
	case *v1.Function:
		s := &obj.Spec
		return map[string]bool{
			"spec.podspec":            s.PodSpec != nil,
			"spec.resources.requests": len(s.Resources.Requests) > 0,

			"spec.env[].valueFrom (other than secretKeyRef and configMapKeyRef)": kind.HasPodValues(s.Env),
		}
	case *v1.HTTPTrigger:
		return map[string]bool{
			"spec.routeConfig":   obj.Spec.RouteConfig != nil,
			"spec.createingress": obj.Spec.CreateIngress,
			"spec.ingressconfig": obj.Spec.CreateIngress && !equality.Semantic.DeepEqual(obj.Spec.IngressConfig, v1.IngressConfig{}),
		}
	}
	return nil
}
