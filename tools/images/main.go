// Command images builds one of Stoke's container images without Docker. Builds are
// reproducible: the same input always gives the same digest. images.mk runs it.
//
//	images [flags] NAME [FILE...]
//
// NAME is the image to build. Each FILE is a program to put in the image or,
// for node-env and python-env, a source file of the runtime.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "images:", err)
		os.Exit(1)
	}
}

// options holds the parsed command line.
type options struct {
	input
	registry string
	tag      string
	arch     string
	base     string
	outDir   string
	push     bool
	python   string
}

func parseArgs(args []string) (options, error) {
	var opts options
	flags := flag.NewFlagSet("images", flag.ContinueOnError)
	flags.StringVar(&opts.registry, "registry", "localhost", "the registry and path that come before the image's name")
	flags.StringVar(&opts.tag, "tag", "dev", "the image's tag")
	flags.StringVar(&opts.arch, "arch", runtime.GOARCH, "the image's architecture, as in GOARCH")
	flags.StringVar(&opts.base, "base", "scratch", "the base image: scratch, an image reference, or the path of an archive")
	flags.StringVar(&opts.outDir, "out", ".", "the directory to write NAME.tar in")
	flags.BoolVar(&opts.push, "push", false, "also push the image")
	flags.StringVar(&opts.sourceDir, "dir", ".", "the directory that a runtime's files are relative to")
	flags.StringVar(&opts.librariesDir, "libraries", "", "a directory of libraries, for node-env or python-env")
	flags.StringVar(&opts.zonesZip, "zones", "", "Go's zoneinfo.zip, for go-env")
	flags.StringVar(&opts.python, "python", "", "a Python of the image's version, to compile the image's Python files with")
	if err := flags.Parse(args); err != nil {
		return options{}, err
	}
	if flags.NArg() == 0 {
		return options{}, errors.New("give an image's name, and then its files")
	}
	opts.name = flags.Arg(0)
	opts.files = flags.Args()[1:]
	return opts, nil
}

func run(ctx context.Context, args []string, stdout io.Writer) error {
	opts, err := parseArgs(args)
	if err != nil {
		return err
	}
	tag, err := name.NewTag(opts.registry + "/" + opts.name + ":" + opts.tag)
	if err != nil {
		return fmt.Errorf("cannot name the image (%w): correct REGISTRY or TAG", err)
	}
	recipe, err := recipeFor(opts.input)
	if err != nil {
		return err
	}

	tempDir, err := os.MkdirTemp("", "stoke-images-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tempDir)
	base, err := openBase(ctx, opts.base, v1.Platform{OS: "linux", Architecture: opts.arch}, tempDir)
	if err != nil {
		return err
	}
	image, err := recipe.build(base)
	if err != nil {
		return fmt.Errorf("cannot build %s: %w", opts.name, err)
	}
	if opts.python != "" {
		image, err = addBytecode(ctx, image, opts.python, tempDir)
		if err != nil {
			return fmt.Errorf("cannot compile the Python files of %s: %w", opts.name, err)
		}
	}
	digest, err := image.Digest()
	if err != nil {
		return err
	}

	path := filepath.Join(opts.outDir, opts.name+".tar")
	if err := save(path, tag, image); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	if opts.push {
		if err := remote.Write(tag, image, registryOptions(ctx)...); err != nil {
			return fmt.Errorf("cannot push %s (%w): check REGISTRY, and sign in to it with 'docker login'", tag, err)
		}
	}
	_, err = fmt.Fprintf(stdout, "%s@%s %s\n", tag, digest, path)
	return err
}

// registryOptions returns the options for requests to a registry, which use the credentials of 'docker login'.
func registryOptions(ctx context.Context) []remote.Option {
	return []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)}
}

// save writes an image to path as a docker archive. A failure leaves no partial file behind.
func save(path string, tag name.Tag, image v1.Image) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	partial := path + ".partial"
	defer os.Remove(partial)
	if err := tarball.WriteToFile(partial, tag, image); err != nil {
		return err
	}
	return os.Rename(partial, path)
}
