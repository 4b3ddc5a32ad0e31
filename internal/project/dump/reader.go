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
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/manifest"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// maxIndexSize limits the memory that a malformed dump can make the reader use.
const maxIndexSize = 2 << 30

// A Dump is a dump file that has been read to its end and verified.
type Dump struct {
	// Objects are valid, and are in the order in which to create them.
	Objects []v1.Object
	// Skipped names the resources whose kinds Stoke does not know.
	Skipped []string

	zip      *zip.Reader
	archives map[string]string
	// data is nil if the dump has none.
	data *dataIndex
}

var errNewer = errors.New("upgrade Stoke to restore it")

// Open reads and verifies a dump. An error's text reads as a sentence once the file's name is put in front of it.
func Open(r io.ReaderAt, size int64) (*Dump, error) {
	d := new(Dump)
	err := d.read(r, size)
	if err != nil && !errors.Is(err, errNewer) {
		return nil, fmt.Errorf("is damaged, or is not a dump: %w", err)
	}
	return d, err
}

func (d *Dump) read(r io.ReaderAt, size int64) error {
	var err error
	d.zip, err = zip.NewReader(r, size)
	if err != nil {
		return err
	}
	contents, err := d.readIndex()
	if err != nil {
		return err
	}
	d.archives = contents.Archives
	for sum := range contents.Archives {
		if err := d.verifyArchive(sum); err != nil {
			return fmt.Errorf("archive %.12s: %w", sum, err)
		}
	}
	d.data = contents.Data
	if err := d.verifyData(); err != nil {
		return err
	}
	for i, data := range contents.Resources {
		err := d.addResource(data)
		if errors.Is(err, errNewer) {
			return fmt.Errorf("was made by Stoke %s: %w", contents.Stoke, err)
		}
		if err != nil {
			return fmt.Errorf("resource %d: %w", i+1, err)
		}
	}
	slices.SortStableFunc(d.Objects, kind.Compare)
	return nil
}

func (d *Dump) readIndex() (index, error) {
	entry, err := d.zip.Open(indexName)
	if err != nil {
		return index{}, err
	}
	defer entry.Close()
	data, err := io.ReadAll(io.LimitReader(entry, maxIndexSize))
	if err != nil {
		return index{}, fmt.Errorf("%s: %w", indexName, err)
	}
	var contents index
	err = json.Unmarshal(data, &contents)
	// A newer format may not fit the type. Unmarshal still reads its number then, so check that before the error.
	if contents.Format > format {
		return index{}, fmt.Errorf("was made by Stoke %s in format %d, and this one reads up to %d; %w", contents.Stoke, contents.Format, format, errNewer)
	}
	if err == nil && contents.Format < 1 {
		err = errors.New("it has no format")
	}
	return contents, err
}

func (d *Dump) verifyArchive(sum string) error {
	content, _, err := d.Archive(sum)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(io.Discard, blob.Verify(content, sum))
	return err
}

// verifyData reads each entry of the data to its end, which makes the zip reader compare its checksum.
func (d *Dump) verifyData() error {
	if d.data == nil {
		return nil
	}
	for _, name := range d.data.entries() {
		entry, err := d.zip.Open(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, entry)
		if err := errors.Join(err, entry.Close()); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (d *Dump) addResource(data []byte) error {
	var meta metav1.PartialObjectMetadata
	if err := json.Unmarshal(data, &meta); err != nil {
		return err
	}
	k := kind.Named(meta.Kind)
	if k == nil || k == kind.Release {
		d.Skipped = append(d.Skipped, meta.Kind+" "+meta.Namespace+"/"+meta.Name)
		return nil
	}
	// In format 1, a dump of Fission holds workflows and their runs as Fission had them, with their UIDs and statuses.
	if (k == kind.Workflow || k == kind.WorkflowRun) && meta.UID != "" {
		if converted := convertFromFission(k, data, func(string) {}); converted != nil {
			d.Objects = append(d.Objects, converted)
		} else {
			d.Skipped = append(d.Skipped, meta.Kind+" "+meta.Namespace+"/"+meta.Name)
		}
		return nil
	}
	obj := k.New()
	unknown, err := manifest.Decode(data, obj)
	if err != nil {
		return err
	}
	if len(unknown) > 0 {
		return fmt.Errorf("%s %s has %s, which this Stoke does not know; %w", k.Noun, meta.Name, unknown[0], errNewer)
	}
	obj.Default()
	d.Objects = append(d.Objects, obj)
	return obj.Validate().ToAggregate()
}

// Has reports whether the dump holds the archive with a checksum.
func (d *Dump) Has(sum string) bool { return d.archives[sum] != "" }

// Archive opens the archive with a checksum, and returns its size.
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
