package dump

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// largestManifest bounds the memory that a file can ask for.
const largestManifest = 2 << 30

// A Dump has been read from end to end, and found whole.
type Dump struct {
	// Objects are valid, and each comes after those that it may refer to.
	Objects []v1.Object
	// Skipped names the resources of kinds that Stoke does not know.
	Skipped []string

	zip      *zip.Reader
	archives map[string]string
}

var errNewer = errors.New("upgrade Stoke to restore it")

// Open checks a dump. Its errors go after the file's name.
func Open(r io.ReaderAt, size int64) (*Dump, error) {
	d := new(Dump)
	err := d.read(r, size)
	if err != nil && !errors.Is(err, errNewer) {
		return nil, fmt.Errorf("is damaged, or is not a dump: %w", err)
	}
	return d, err
}

func (d *Dump) read(r io.ReaderAt, size int64) (err error) {
	if d.zip, err = zip.NewReader(r, size); err != nil {
		return err
	}
	m, err := d.readManifest()
	if err != nil {
		return err
	}
	d.archives = m.Archives
	for sum := range m.Archives {
		if err := d.verify(sum); err != nil {
			return fmt.Errorf("archive %.12s: %w", sum, err)
		}
	}
	for i, data := range m.Resources {
		if err := d.add(data); errors.Is(err, errNewer) {
			return fmt.Errorf("was made by Stoke %s: %w", m.Stoke, err)
		} else if err != nil {
			return fmt.Errorf("resource %d: %w", i+1, err)
		}
	}
	slices.SortStableFunc(d.Objects, kind.Compare)
	return nil
}

func (d *Dump) readManifest() (m manifest, err error) {
	entry, err := d.zip.Open(manifestName)
	if err != nil {
		return m, err
	}
	defer entry.Close()
	data, err := io.ReadAll(io.LimitReader(entry, largestManifest))
	if err != nil {
		return m, fmt.Errorf("%s: %w", manifestName, err)
	}
	// A newer format need not fit the type, and its number is read all the same.
	if err = json.Unmarshal(data, &m); m.Format > format {
		return m, fmt.Errorf("was made by Stoke %s in format %d, and this one reads up to %d; %w", m.Stoke, m.Format, format, errNewer)
	} else if err == nil && m.Format < 1 {
		err = errors.New("it has no format")
	}
	return m, err
}

func (d *Dump) verify(sum string) error {
	content, _, err := d.Archive(sum)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(io.Discard, blob.Verify(content, sum))
	return err
}

func (d *Dump) add(data []byte) error {
	var head metav1.PartialObjectMetadata
	if err := json.Unmarshal(data, &head); err != nil {
		return err
	}
	k := kind.Named(head.Kind)
	if k == nil {
		d.Skipped = append(d.Skipped, head.Kind+" "+head.Namespace+"/"+head.Name)
		return nil
	}
	obj := k.New()
	unknown, err := spec.Decode(data, obj)
	if err != nil {
		return err
	} else if len(unknown) > 0 {
		return fmt.Errorf("%s %s has %s, which this Stoke does not know; %w", k.Noun, head.Name, unknown[0], errNewer)
	}
	obj.Default()
	d.Objects = append(d.Objects, obj)
	return obj.Validate().ToAggregate()
}

// Has reports whether the dump holds an archive.
func (d *Dump) Has(sum string) bool { return d.archives[sum] != "" }

// Archive returns one, and its size.
func (d *Dump) Archive(sum string) (fs.File, int64, error) {
	entry, err := d.zip.Open(d.archives[sum])
	if err != nil {
		return nil, 0, err
	}
	info, err := entry.Stat()
	if err != nil {
		return nil, 0, err
	}
	return entry, info.Size(), nil
}
