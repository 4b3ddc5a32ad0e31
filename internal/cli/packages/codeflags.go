package packages

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/pflag"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/runtimes"
)

// CodeFlags holds the flags that give a package its code. They are the same as Fission's flags.
type CodeFlags struct {
	flags *pflag.FlagSet

	code, oci, buildCommand string
	deploy, source          []string
	deploySum, sourceSum    string
	insecure                bool
}

// AddCodeFlags adds the code flags to a flag set.
func AddCodeFlags(flags *pflag.FlagSet) *CodeFlags {
	c := &CodeFlags{flags: flags}
	flags.StringVar(&c.code, "code", "", "a file of code, a directory or a URL")
	flags.StringArrayVar(&c.deploy, "deployarchive", nil, "ready-to-run code: a zip or tar.gz, a URL, or files and globs to zip (repeatable; also --deploy)")
	flags.StringVar(&c.deploySum, "deploychecksum", "", "the SHA-256 that the code must have")
	flags.StringArrayVar(&c.source, "sourcearchive", nil, "source code to build, in any form that --deployarchive takes (also --source, --src)")
	flags.StringVar(&c.sourceSum, "srcchecksum", "", "the SHA-256 that the source must have")
	flags.StringVar(&c.buildCommand, "buildcmd", "", "the command that builds the source")
	flags.StringVar(&c.oci, "oci", "", "an image that holds the code")
	flags.BoolVar(&c.insecure, "insecure", false, "do not download a URL to record its checksum")
	return c
}

// AnyGiven reports whether the user gave a flag that changes a package.
func (c *CodeFlags) AnyGiven() bool {
	return slices.ContainsFunc([]string{"code", "deployarchive", "sourcearchive", "oci", "buildcmd", "deploychecksum", "srcchecksum"}, c.flags.Changed)
}

// HasCode reports whether the flags name any code, and not only a build command or a checksum.
func (c *CodeFlags) HasCode() bool {
	return c.code != "" || c.oci != "" || len(c.deploy)+len(c.source) > 0
}

// A CodeChange is the change that the code flags make to a package, once their code has been uploaded.
type CodeChange struct {
	*CodeFlags
	deployment, source *pack.Code
	// builtIn is the built-in runtime that was detected from the files of --code, or nil.
	builtIn *runtimes.Runtime
}

// Upload uploads the code that the flags name, and returns the change to make to a package.
// The change can be applied many times without another upload. For a draft, Upload only records where the code is.
func (c *CodeFlags) Upload(ctx context.Context, a *command.App) (CodeChange, error) {
	change := CodeChange{CodeFlags: c}
	var err error
	switch {
	case c.code != "" && len(c.deploy) > 0, c.oci != "" && (c.code != "" || len(c.deploy) > 0):
		return change, command.Usagef("give only one of --code, --deployarchive and --oci")
	case c.code != "":
		err = change.uploadProject(ctx, a)
	case len(c.deploy) > 0:
		change.deployment, err = uploadMatchingFiles(ctx, a, c.deploy)
	case c.oci != "":
		change.deployment = &pack.Code{Archive: v1.Archive{OCI: &v1.OCIArchive{Image: c.oci}}}
	}
	if err == nil && len(c.source) > 0 {
		change.source, err = uploadMatchingFiles(ctx, a, c.source)
	}
	if err != nil || c.insecure {
		return change, err
	}
	if change.deployment != nil && c.deploySum == "" {
		change.deployment.RecordChecksum(ctx, a.Timeout)
	}
	if change.source != nil && c.sourceSum == "" {
		change.source.RecordChecksum(ctx, a.Timeout)
	}
	return change, nil
}

// uploadProject packs and uploads what --code names. The code becomes the source if it must be built, and otherwise the deployment.
func (ch *CodeChange) uploadProject(ctx context.Context, a *command.App) error {
	project, err := pack.Open(ch.code)
	if err != nil {
		return err
	}
	willBeBuilt := project.MustBeCompiled() || ch.buildCommand != ""
	code, err := project.Pack(pack.Options{WillBeBuilt: willBeBuilt})
	if err != nil {
		return err
	}
	defer code.Discard()
	a.Session().NoteWithheld(code)
	ch.builtIn = project.Runtime()
	if willBeBuilt {
		ch.source = &code
	} else {
		ch.deployment = &code
	}
	if a.Draft.Enabled() {
		a.Draft.RecordSource(code, project)
		return nil
	}
	return a.Session().UploadCode(ctx, a.Namespace, code)
}

func uploadMatchingFiles(ctx context.Context, a *command.App, patterns []string) (*pack.Code, error) {
	code, err := pack.FromArchiveFlag(patterns)
	if err != nil {
		return nil, err
	}
	defer code.Discard()
	a.Session().NoteWithheld(code)
	if a.Draft.Enabled() {
		a.Draft.RecordGlobs(code, patterns)
		return &code, nil
	}
	return &code, a.Session().UploadCode(ctx, a.Namespace, code)
}

// Apply makes the change to a package. New source clears the old deployment archive.
func (ch CodeChange) Apply(pkg *v1.Package) error {
	if ch.source != nil {
		pkg.Spec.Source = ch.source.Archive
		pkg.Spec.Deployment = v1.Archive{}
	}
	if ch.deployment != nil {
		pkg.Spec.Deployment = ch.deployment.Archive
	}
	if ch.deploySum != "" {
		pkg.Spec.Deployment.Checksum.Sum = ch.deploySum
	}
	if ch.sourceSum != "" {
		pkg.Spec.Source.Checksum.Sum = ch.sourceSum
	}
	if ch.flags.Changed("buildcmd") {
		pkg.Spec.BuildCommand = ch.buildCommand
	}
	return nil
}

// NewPackage returns a new package with the change applied.
// If environment is empty, the package uses the built-in environment that is detected from the code's files.
func (ch CodeChange) NewPackage(a *command.App, name, environment string) (*v1.Package, error) {
	if environment == "" {
		var names []string
		for _, c := range []*pack.Code{ch.deployment, ch.source} {
			if c != nil {
				names = append(names, c.Names...)
			}
		}
		builtIn := cmp.Or(ch.builtIn, runtimes.ForFiles(names))
		if builtIn == nil {
			return nil, pack.UnknownLanguageError()
		}
		environment = builtIn.Name
	}
	pkg := &v1.Package{ObjectMeta: a.Session().Meta(name), Spec: v1.PackageSpec{Environment: v1.Reference{Name: environment}}}
	return pkg, ch.Apply(pkg)
}
