package rollout_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/backend/local/sqlstore"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// A disk is a directory with a store and a blob store. It can copy itself after each write.
// Such a copy is what a server would leave if it were killed at that moment.
type disk struct {
	t     *testing.T
	dir   string
	store store.Store
	blobs blob.Store

	// mu is held during each write, and until the write's copy is complete.
	mu sync.Mutex
	// copiesDir is empty while no copies are made.
	copiesDir string
	copies    []diskCopy
}

type diskCopy struct {
	dir  string
	time time.Time
}

func openDisk(t *testing.T, dir string) *disk {
	db, err := sqlstore.Open(t.Context(), filepath.Join(dir, "db"))
	stoketest.Must(t, err)
	t.Cleanup(func() { stoketest.Must(t, db.Close()) })
	blobs, err := blob.OpenDir(filepath.Join(dir, "blobs"))
	stoketest.Must(t, err)
	d := &disk{t: t, dir: dir}
	d.store = copyingStore{db, d}
	d.blobs = copyingBlobs{blobs, d}
	return d
}

// copyAfterEachWrite puts a copy of the disk below a directory after each write, until stop is called.
func (d *disk) copyAfterEachWrite(dir string) (stop func() []diskCopy) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.copiesDir = dir
	return func() []diskCopy {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.copiesDir = ""
		return d.copies
	}
}

func writeAndCopy[T any](d *disk, write func() (T, error)) (T, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	result, err := write()
	if err == nil && d.copiesDir != "" {
		copied := diskCopy{dir: filepath.Join(d.copiesDir, strconv.Itoa(len(d.copies))), time: time.Now()}
		d.copies = append(d.copies, copied)
		if err := os.CopyFS(copied.dir, os.DirFS(d.dir)); err != nil {
			d.t.Error(err)
		}
	}
	return result, err
}

type copyingStore struct {
	store.Store
	disk *disk
}

func (s copyingStore) Create(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return writeAndCopy(s.disk, func() (v1.Object, error) { return s.Store.Create(ctx, obj) })
}

func (s copyingStore) Update(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return writeAndCopy(s.disk, func() (v1.Object, error) { return s.Store.Update(ctx, obj) })
}

func (s copyingStore) UpdateStatus(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return writeAndCopy(s.disk, func() (v1.Object, error) { return s.Store.UpdateStatus(ctx, obj) })
}

func (s copyingStore) Delete(ctx context.Context, obj v1.Object) (v1.Object, error) {
	return writeAndCopy(s.disk, func() (v1.Object, error) { return s.Store.Delete(ctx, obj) })
}

type copyingBlobs struct {
	blob.Store
	disk *disk
}

func (b copyingBlobs) Put(ctx context.Context, namespace string, r io.Reader) (blob.Info, error) {
	return writeAndCopy(b.disk, func() (blob.Info, error) { return b.Store.Put(ctx, namespace, r) })
}

func (b copyingBlobs) Delete(ctx context.Context, namespace, sum string) error {
	_, err := writeAndCopy(b.disk, func() (any, error) { return nil, b.Store.Delete(ctx, namespace, sum) })
	return err
}
