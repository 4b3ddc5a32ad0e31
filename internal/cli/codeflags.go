package cli

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/runtimes"
)

// codeFlags are Fission's ways of giving a package its code.
type codeFlags struct {
	flags *pflag.FlagSet

	code, oci, buildCommand string
	deploy, source          []string
	deploySum, sourceSum    string
	insecure                bool
}

func newCodeFlags(flags *pflag.FlagSet) *codeFlags {
	c := &codeFlags{flags: flags}
	flags.StringVar(&c.code, "code", "", "a file of code, a directory or a URL")
	flags.StringArrayVar(&c.deploy, "deployarchive", nil, "ready-to-run code: a zip or tar.gz, a URL, or files and globs to zip (repeatable; also --deploy)")
	flags.StringVar(&c.deploySum, "deploychecksum", "", "the SHA-256 that the code must have")
	flags.StringArrayVar(&c.source, "sourcearchive", nil, "code to be built, given as for --deployarchive (also --source, --src)")
	flags.StringVar(&c.sourceSum, "srcchecksum", "", "the SHA-256 that the source must have")
	flags.StringVar(&c.buildCommand, "buildcmd", "", "the command that builds the source")
	flags.StringVar(&c.oci, "oci", "", "an image that holds the code")
	flags.BoolVar(&c.insecure, "insecure", false, "do not download a URL here to record its checksum")
	return c
}

func (c *codeFlags) given() bool {
	return slices.ContainsFunc([]string{"code", "deployarchive", "sourcearchive", "oci", "buildcmd", "deploychecksum", "srcchecksum"}, c.flags.Changed)
}

func (c *codeFlags) hasCode() bool {
	return c.code != "" || c.oci != "" || len(c.deploy)+len(c.source) > 0
}

// A change is what code flags do to a package.
type change struct {
	*codeFlags
	deployment, source *code
	// builtIn is the runtime that --code points to, if any.
	builtIn *runtimes.Runtime
}

// send uploads what needs it, once however often the change is then applied.
func (c *codeFlags) send(ctx context.Context, a *app) (ch change, err error) {
	ch.codeFlags = c
	switch {
	case c.code != "" && len(c.deploy) > 0, c.oci != "" && (c.code != "" || len(c.deploy) > 0):
		return ch, usagef("give only one of --code, --deployarchive and --oci")
	case c.code != "":
		err = ch.sendProject(ctx, a)
	case len(c.deploy) > 0:
		ch.deployment, err = a.sendMatching(ctx, c.deploy)
	case c.oci != "":
		ch.deployment = &code{Archive: v1.Archive{OCI: &v1.OCIArchive{Image: c.oci}}}
	}
	if err == nil && len(c.source) > 0 {
		ch.source, err = a.sendMatching(ctx, c.source)
	}
	for given, sum := range map[*code]string{ch.deployment: c.deploySum, ch.source: c.sourceSum} {
		if err == nil && given != nil && sum == "" && !c.insecure {
			a.pin(ctx, given)
		}
	}
	return ch, err
}

func (ch *change) sendProject(ctx context.Context, a *app) error {
	p, err := openProject(ch.code)
	if err != nil {
		return err
	}
	building := p.isGoSource() || ch.buildCommand != ""
	c, err := p.pack(building, nil)
	if err != nil {
		return err
	}
	defer c.discard()
	a.noteWithheld(c, nameInIgnoreFile)
	if ch.builtIn = p.runtime(); building {
		ch.source = &c
	} else {
		ch.deployment = &c
	}
	switch {
	case !a.draft.on():
		return a.deliver(ctx, a.namespace, c)
	case p.dir == "":
		a.draft.record(c, []string{ch.code}, nil)
	default:
		a.draft.record(c, []string{filepath.Join(p.dir, "*")}, slices.Concat(p.ignore.From(a.draft.fromRoot(p.dir)), leftOut, []string{ignoreFile}))
	}
	return nil
}

func (a *app) sendMatching(ctx context.Context, patterns []string) (*code, error) {
	c, err := codeMatching(patterns)
	if err != nil {
		return nil, err
	}
	defer c.discard()
	a.noteWithheld(c, nameOutright)
	if a.draft.on() {
		a.draft.record(c, patterns, nil)
		return &c, nil
	}
	return &c, a.deliver(ctx, a.namespace, c)
}

func (ch change) apply(pkg *v1.Package) error {
	if ch.source != nil {
		pkg.Spec.Source, pkg.Spec.Deployment = ch.source.Archive, v1.Archive{}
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

// newPackage makes a package of the change. Without an environment, it takes
// the built-in one that the code's files point to.
func (ch change) newPackage(a *app, name, environment string) (*v1.Package, error) {
	if environment == "" {
		var names []string
		for _, c := range []*code{ch.deployment, ch.source} {
			if c != nil {
				names = append(names, c.names...)
			}
		}
		builtIn := cmp.Or(ch.builtIn, runtimes.ForFiles(names))
		if builtIn == nil {
			return nil, errUnknownLanguage(names)
		}
		environment = builtIn.Name
	}
	pkg := &v1.Package{ObjectMeta: a.meta(name), Spec: v1.PackageSpec{Environment: v1.Reference{Name: environment}}}
	return pkg, ch.apply(pkg)
}

func errUnknownLanguage(names []string) error {
	if len(names) == 1 && filepath.Ext(names[0]) == ".ts" {
		return errors.New("TypeScript must be compiled: deploy a directory whose package.json has a build script")
	}
	var known []string
	for _, rt := range runtimes.All {
		known = append(known, rt.Name+" for "+strings.Join(slices.Concat(rt.Extensions, rt.Hints), " "))
	}
	return usagef("cannot tell which environment runs this code; name one with --env (built in: %s)", strings.Join(known, ", "))
}
