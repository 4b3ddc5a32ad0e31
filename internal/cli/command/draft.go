package command

import (
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/project/specdir"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Draft holds the state of a create command that was given --spec or --dry.
// Such a command writes its objects to a spec directory or to stdout, and needs no server.
type Draft struct {
	save, print bool
	specdir.Draft
}

// Enabled reports whether --spec or --dry was given.
func (d *Draft) Enabled() bool { return d.save || d.print }

// WithDraftFlags adds --spec, --dry and --specdir to a create command. It returns cmd.
func (a *App) WithDraftFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.Draft.save, "spec", false, "write YAML to the spec directory instead of creating anything on the server")
	cmd.Flags().BoolVar(&a.Draft.print, "dry", false, "print what --spec would write")
	cmd.Flags().StringVar(&a.Draft.Path, "specdir", DefaultSpecDir, "the spec directory")
	return cmd
}

// getFromSpecDirectory returns an object that the draft's directory defines. With --dry, errors in the directory are ignored.
func getFromSpecDirectory[T v1.Object](a *App, name string) (T, error) {
	k := kind.For[T]()
	dir, err := specdir.Read(specdir.Options{Path: a.Draft.Path, Namespace: a.Namespace})
	obj, found := dir.Find(k, store.Key{Namespace: a.Namespace, Name: name}).(T)
	if err != nil && !a.Draft.print {
		return obj, err
	}
	if !found {
		return obj, project.Reword(apierrors.NewNotFound(k.Resource(), name), "%s does not define %s %s", a.Draft.Path, k.Noun, name)
	}
	return obj, nil
}

// WriteDraft saves new objects in the spec directory, or prints them for --dry.
func (a *App) WriteDraft(objects ...v1.Object) error {
	if err := remote.Validate(objects...); err != nil {
		return err
	}
	a.Draft.Namespace = a.Namespace
	a.Draft.KeepNamespace = a.GlobalFlags.Changed("namespace")
	if a.Draft.print {
		text, err := a.Draft.Print(objects)
		if err == nil {
			_, err = a.Out.Write(text)
		}
		return err
	}
	paths, err := a.Draft.Save(objects)
	for _, path := range paths {
		if kind.Of(objects[0]) == kind.Secret {
			a.Warnf("%s holds the secret's values; keep it out of version control", path)
		}
		a.Notef("%s written", path)
	}
	return err
}

// DefaultSpecDir is the default value of --specdir.
const DefaultSpecDir = "specs"
