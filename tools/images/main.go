// Command images builds one of Stoke's container images without Docker, and
// gives the same digest for the same input. It is run by images.mk.
//
//	images [flags] NAME [FILE...]
//
// The files are an image's programs, or for node-env and python-env the sources
// of the runtime.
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

func run(ctx context.Context, args []string, stdout io.Writer) error {
	var in input
	flags := flag.NewFlagSet("images", flag.ContinueOnError)
	registry := flags.String("registry", "localhost", "what comes before the image's name")
	version := flags.String("tag", "dev", "the image's tag")
	arch := flags.String("arch", runtime.GOARCH, "the image's architecture, as in GOARCH")
	from := flags.String("base", "scratch", "scratch, a reference, or the path of an archive")
	out := flags.String("out", ".", "the directory to write NAME.tar in")
	push := flags.Bool("push", false, "also push the image")
	flags.StringVar(&in.dir, "dir", ".", "the directory that a runtime's files are relative to")
	flags.StringVar(&in.libraries, "libraries", "", "a directory of libraries, for node-env or python-env")
	flags.StringVar(&in.zones, "zones", "", "Go's zoneinfo.zip, for go-env")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() == 0 {
		return errors.New("give an image's name, and then its files")
	}
	in.name, in.files = flags.Arg(0), flags.Args()[1:]

	tag, err := name.NewTag(*registry + "/" + in.name + ":" + *version)
	if err != nil {
		return fmt.Errorf("cannot name the image (%w): correct REGISTRY or TAG", err)
	}
	recipe, err := recipeFor(in)
	if err != nil {
		return err
	}
	tmp, err := os.MkdirTemp("", "stoke-images-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tmp)
	base, err := openBase(ctx, *from, v1.Platform{OS: "linux", Architecture: *arch}, tmp)
	if err != nil {
		return err
	}
	image, err := recipe.build(base)
	if err != nil {
		return fmt.Errorf("cannot build %s: %w", in.name, err)
	}
	digest, err := image.Digest()
	if err != nil {
		return err
	}
	path := filepath.Join(*out, in.name+".tar")
	if err := save(path, tag, image); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	if *push {
		if err := remote.Write(tag, image, signedIn(ctx)...); err != nil {
			return fmt.Errorf("cannot push %s (%w): check REGISTRY, and sign in to it with 'docker login'", tag, err)
		}
	}
	_, err = fmt.Fprintf(stdout, "%s@%s %s\n", tag, digest, path)
	return err
}

func signedIn(ctx context.Context) []remote.Option {
	return []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)}
}

// save writes a docker archive, whole or not at all.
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
