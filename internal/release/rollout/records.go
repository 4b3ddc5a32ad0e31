package rollout

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/store"
	"github.com/stokefn/stoke/internal/retry"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// This file stores a release's request and its journal. Either may be too large for a resource, so both go in the blob store.
//
// They hold the values of Secrets, so each is encrypted with a key of its own. The key is in the Release, and the API never
// serves the blob. Reading a record therefore takes access to both the resources and the server's storage.

const (
	keySize = 32
	// recordGrace is how long a record is kept although no release refers to it. A record is stored just before that reference is.
	recordGrace = time.Hour
)

var errRecordLost = fail(v1.ReasonFetchFailed, "the server's storage has lost the record of the release")

func newCipher(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// seal stores a value as an encrypted record. The record can be opened only for the same subject.
func (c *Controller) seal(ctx context.Context, subject store.Key, value any) (*v1.SealedRecord, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	key := make([]byte, keySize)
	_, _ = rand.Read(key) // It never fails.
	aead, err := newCipher(key)
	if err != nil {
		return nil, err
	}
	sealed := aead.Seal(nil, nil, plain, []byte(subject.String()))
	info, err := c.Blobs.Put(ctx, blob.ReleaseRecords, bytes.NewReader(sealed))
	return &v1.SealedRecord{Sum: info.Sum, Key: key}, err
}

// unseal reads a record into value. It returns errRecordLost if the record is missing or damaged.
func (c *Controller) unseal(ctx context.Context, subject store.Key, record *v1.SealedRecord, value any) error {
	content, _, err := c.Blobs.Open(ctx, blob.ReleaseRecords, record.Sum)
	if errors.Is(err, blob.ErrNotFound) {
		return errRecordLost
	}
	if err != nil {
		return err
	}
	defer content.Close()
	sealed, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	aead, err := newCipher(record.Key)
	if err != nil {
		return errRecordLost
	}
	plain, err := aead.Open(nil, nil, sealed, []byte(subject.String()))
	if err != nil || json.Unmarshal(plain, value) != nil {
		return errRecordLost
	}
	return nil
}

// discard deletes a record, which may be nil. If that fails, sweepRecords deletes the record later.
func (c *Controller) discard(ctx context.Context, record *v1.SealedRecord) {
	if record != nil {
		_ = c.Blobs.Delete(ctx, blob.ReleaseRecords, record.Sum)
	}
}

// sweepRecords deletes the records that no release needs, at intervals, until ctx ends.
func (c *Controller) sweepRecords(ctx context.Context) {
	for retry.Sleep(ctx, recordGrace) {
		c.deleteUnneededRecords(ctx, recordGrace)
	}
}

// deleteAbandonedRecords deletes the records that a crash has left behind. Call it before any run starts.
func (c *Controller) deleteAbandonedRecords(ctx context.Context) {
	c.submitting.Lock()
	defer c.submitting.Unlock()
	c.deleteUnneededRecords(ctx, 0)
}

// deleteUnneededRecords deletes each record that no release needs, unless it was stored within a grace period.
func (c *Controller) deleteUnneededRecords(ctx context.Context, grace time.Duration) {
	stored, err := c.Blobs.List(ctx, blob.ReleaseRecords)
	if err != nil && ctx.Err() == nil {
		c.Log.Warn("cannot collect the records of old releases", "error", err)
	}
	needed := c.neededRecords()
	for _, info := range stored {
		isRecent := grace > 0 && time.Since(info.Created) <= grace
		if !needed.Has(info.Sum) && !isRecent {
			c.discard(ctx, &v1.SealedRecord{Sum: info.Sum})
		}
	}
}

func (c *Controller) neededRecords() sets.Set[string] {
	sums := sets.New[string]()
	for release := range c.View.Releases.All() {
		if request := release.Spec.Request; request != nil && !release.HasEnded() {
			sums.Insert(request.Sum)
		}
		if journal := release.Status.Journal; journal != nil {
			sums.Insert(journal.Sum)
		}
	}
	return sums
}
