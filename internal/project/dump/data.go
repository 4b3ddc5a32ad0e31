package dump

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/project/remote"
)

// This file dumps and restores what functions have stored: state, workflow runs, queued events and dead letters. It also handles tokens.

// leftOutNote is what a dump without data says.
const leftOutNote = "state, volumes, workflow runs, queued events, dead letters and tokens are left out; add --data to include them"

func (d *dumper) addData(ctx context.Context, s *remote.Session) error {
	data := &dataIndex{Parts: map[string]string{}}
	backup, err := s.Client.ExportData(ctx, d.Namespace, func(part string, content io.Reader) error {
		data.Parts[part] = "data/" + part + ".jsonl"
		entry, err := d.writer.createCompressed(data.Parts[part])
		if err == nil {
			_, err = io.Copy(entry, content)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("dump the data: %w", err)
	}
	data.BackupID = backup.ID
	data.Namespaces = backup.Namespaces
	if data.Parts[v1.BackupTokens] == "" {
		d.Notef("tokens are left out, because only a token with no limits may read them")
	}
	d.writer.setData(data)
	return d.addVolumes(ctx, s, data)
}

// A dataRestorer restores the data of a dump.
type dataRestorer struct {
	*remote.Session
	dump *Dump
	// namespace is the namespace that the data moves to, or [client.AllNamespaces] if it stays in its own.
	namespace       string
	restored        v1.RestoredData
	restoredVolumes int
}

// restoreBeforeResources restores what functions read, so that no restored function starts without it.
func (r *dataRestorer) restoreBeforeResources(ctx context.Context) error {
	if err := r.restorePart(ctx, r.namespace, v1.BackupState); err != nil {
		return err
	}
	return r.restoreVolumes(ctx)
}

// restoreAfterResources restores the runs and the events, which need their functions and triggers, and the tokens.
func (r *dataRestorer) restoreAfterResources(ctx context.Context) error {
	// The runs come first, so that an event which has started a run does not start it again.
	if err := r.restorePart(ctx, r.namespace, v1.BackupRuns); err != nil {
		return err
	}
	if err := r.restorePart(ctx, r.namespace, v1.BackupQueue); err != nil {
		return err
	}
	if err := r.restoreTokens(ctx); err != nil {
		return err
	}
	r.Notef("restored %s", strings.Join([]string{
		english.Plural(r.restored.Keys, "key", ""),
		english.Plural(r.restoredVolumes, "volume", ""),
		english.Plural(r.restored.Runs, "workflow run", ""),
		english.Plural(r.restored.Events, "queued event", ""),
		english.Plural(r.restored.DeadLetters, "dead letter", ""),
		english.Plural(r.restored.Tokens, "token", ""),
	}, ", "))
	return nil
}

func (r *dataRestorer) restoreTokens(ctx context.Context) error {
	if r.dump.data.Parts[v1.BackupTokens] == "" {
		return nil
	}
	if r.namespace != client.AllNamespaces {
		r.Notef("tokens are not restored into another namespace")
		return nil
	}
	err := r.restorePart(ctx, client.AllNamespaces, v1.BackupTokens)
	if apierrors.IsForbidden(err) {
		r.Warnf("tokens are not restored: %v", err)
		return nil
	}
	return err
}

func (r *dataRestorer) restorePart(ctx context.Context, namespace, part string) error {
	if r.dump.data.Parts[part] == "" {
		return nil // The dump is from before there was such a part.
	}
	content, err := r.dump.zip.Open(r.dump.data.Parts[part])
	if err != nil {
		return err
	}
	counts, err := r.Client.RestoreData(ctx, namespace, r.dump.data.BackupID, part, content)
	r.restored.Keys += counts.Keys
	r.restored.Runs += counts.Runs
	r.restored.Events += counts.Events
	r.restored.DeadLetters += counts.DeadLetters
	r.restored.Tokens += counts.Tokens
	return errors.Join(err, content.Close())
}
