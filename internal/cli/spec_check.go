package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/resource/store"
)

// An application is a spec directory that has been read, packed and checked.
type application struct {
	*spec.Directory
	// code is what has been packed for each package.
	code  map[v1.Object][]code
	roots []string
	// steps are known only if there is a server.
	steps []step
}

type checks struct{ references, allowConflicts bool }

func (c *checks) conflictFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.allowConflicts, "allowconflicts", false, "take over resources of the same names that this directory did not apply")
}

func (a *app) validateSpecs() *cobra.Command {
	cmd := &cobra.Command{
		Use: "validate", Short: "Check a spec directory, and write nothing", Example: "  stoke spec validate", Args: atMost(0),
		Long: "Check a spec directory and the files that it names, and write nothing.\nIf a server answers, check it against that too.",
	}
	directory, c := a.directoryFlags(cmd), checks{references: true}
	c.conflictFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		err := a.connect(cmd.Context())
		if err == nil {
			_, err = a.client.Info(cmd.Context())
		}
		if a.chooseNamespace(); err != nil {
			a.client = nil
			a.notef("no server answered, so only the files are checked")
		}
		p := &application{Directory: directory()}
		defer p.discard()
		if err := a.checkApplication(cmd.Context(), p, c, func(v1.Object) {}); err != nil {
			return err
		}
		fmt.Fprintf(a.out, "%d resources are valid.\n", len(p.Objects()))
		return nil
	}
	return cmd
}

// checkApplication fills p in, and reports all that is wrong with it. adjust is given each resource.
func (a *app) checkApplication(ctx context.Context, p *application, c checks, adjust func(v1.Object)) error {
	defer func() {
		for _, warning := range p.Warnings {
			a.warnf("%s", warning)
		}
	}()
	if err := p.Read(); err != nil {
		return err
	}
	p.Claim()
	for _, obj := range p.Objects() {
		adjust(obj)
	}
	errs := []error{p.pack(a)}
	if c.references {
		errs = append(errs, p.CheckReferences(func(k *kind.Kind, key store.Key) bool {
			if a.client == nil {
				return false
			}
			live, _ := a.live(ctx, named(k, key)) // plan meets any error again
			return live != nil && !p.Owns(live)   // one that it owns is on its way out
		}))
	}
	if a.client == nil {
		return errors.Join(errs...)
	}

	steps, err := a.plan(ctx, p.Objects(), p.Place)
	p.steps, errs = steps, append(errs, err)
	for _, s := range steps {
		if s.live == nil || p.Owns(s.live) || c.allowConflicts || kind.IsAutomatic(s.live) {
			continue
		}
		origin := "was not applied from a spec directory"
		if owner := spec.Owner(s.live); owner.UID != "" {
			origin = fmt.Sprintf("belongs to the spec directory of %s (%s)", owner.Name, owner.UID)
		}
		errs = append(errs, fmt.Errorf("%s: %s exists, and %s; rename it, or take it over with --allowconflicts", p.Place(s.want, "metadata.name"), title(s.want), origin))
	}
	return errors.Join(errs...)
}

// pack makes the archives, and puts them in their packages.
func (p *application) pack(a *app) error {
	uses, failed := p.Uses()
	p.code = map[v1.Object][]code{}
	for _, use := range uses {
		p.roots = append(p.roots, use.Root)
		c, err := codeOfUpload(use.Upload)
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("%s: archive %s: %w", use.Place, use.Name, pathError(err)))
			continue
		}
		a.noteWithheld(c, nameOutright)
		for archive, pkg := range use.By {
			*archive, p.code[pkg] = c.Archive, append(p.code[pkg], c)
			pkg.Default()
		}
	}
	return failed
}

// codeOfUpload follows Fission's rule for specs: one file goes as it is.
func codeOfUpload(u *spec.Upload) (c code, err error) {
	contents, err := u.Contents()
	switch {
	case err != nil:
	case contents.Lone:
		c, err = codeOfFile(contents.Files[0].Path, filepath.Base(contents.Files[0].Path))
	default:
		c, err = codeOfFiles(contents.Files)
	}
	c.withheld = contents.Withheld
	return c, err
}

func (p *application) discard() {
	for _, all := range p.code {
		for _, c := range all {
			c.discard()
		}
	}
}
