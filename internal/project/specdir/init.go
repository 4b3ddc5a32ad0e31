package specdir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/resource/manifest"
)

const readme = `These files describe an application for Stoke.

  stoke spec apply             creates or updates all of it
  stoke fn create ... --spec   adds a function; the other create commands take --spec too
  stoke spec destroy           deletes it

Keep the uid in fission-deployment-config.yaml. Stoke uses it to recognize the resources that came from this directory.
`

// Init creates a spec directory. The application's name defaults to the name of the parent directory, and its uid to a new UUID.
func Init(options Options, name, uid string) error {
	existing, err := Read(options)
	if existing.Config.UID != "" {
		return fmt.Errorf("%s is a spec directory already", options.Path)
	}
	if !errors.Is(err, ErrNoConfig) {
		return err
	}
	root, err := filepath.Abs(options.Root())
	if err != nil {
		return err
	}
	config, err := yaml.Marshal(Config{
		TypeMeta: metav1.TypeMeta{APIVersion: v1.APIVersion, Kind: manifest.ConfigKind},
		Name:     cmp.Or(name, filepath.Base(root)),
		UID:      cmp.Or(uid, uuid.NewString()),
	})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(options.Path, 0o755); err != nil {
		return err
	}
	err = project.WriteNew(filepath.Join(options.Path, "README"), []byte(readme), 0o644)
	if err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return project.WriteNew(filepath.Join(options.Path, "fission-deployment-config.yaml"), config, 0o644)
}
