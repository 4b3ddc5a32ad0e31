//go:build unix

package agent

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/runtimes"
)

// recipes are the built-in builders. Each runs in the source's directory.
var recipes = map[string]func(*build) error{"node": buildNode, "python": buildPython, "go": buildGo, "binary": buildBinary}

// A build is a job that is being done.
type build struct {
	Job
	ctx    context.Context
	config *Config
	log    io.Writer
	// root holds all else. dir is where commands run, and source and deployment are what they know as SRC_PKG and DEPLOY_PKG.
	root, dir, source, deployment string
	env                           map[string]string
}

// attend does one job. Its error is the connection's, since a build's is reported.
func (c *Config) attend(ctx context.Context, in io.Reader, out io.Writer) error {
	reports, source := reporter{json.NewEncoder(out)}, bufio.NewReader(in)
	b := &build{ctx: ctx, config: c, log: reports}
	line, err := source.ReadBytes('\n')
	if err = cmp.Or(err, json.Unmarshal(line, &b.Job)); err != nil {
		return err
	}
	if b.root, err = os.MkdirTemp(c.Work, "build"); err != nil {
		return err
	}
	defer os.RemoveAll(b.root)
	if err := archive.WriteFile(b.path("received"), &exactly{source, b.Size}, 0o755); err != nil {
		return err
	}

	result, err := b.make()
	if ctx.Err() != nil {
		return context.Cause(ctx) // that is not the build's failure
	} else if err != nil {
		return reports.Encode(report{Error: fmt.Sprintf("%.2000s", strings.ReplaceAll(err.Error(), b.source+"/", ""))})
	}
	defer result.Close()
	info, err := result.Stat()
	if err == nil {
		err = reports.Encode(report{Size: new(info.Size())})
	}
	if err == nil {
		_, err = io.Copy(out, result)
	}
	return err
}

// A reporter sends what is written to it as output.
type reporter struct{ *json.Encoder }

func (r reporter) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, longestOutput) {
		if err := r.Encode(report{Output: part}); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (b *build) path(name string) string { return filepath.Join(b.root, name) }

// has reports whether the source has a file.
func (b *build) has(name string) bool {
	_, err := os.Stat(filepath.Join(b.dir, name))
	return err == nil
}

func (b *build) make() (*os.File, error) {
	b.dir, b.deployment = b.path("source"), b.path("deployment")
	if err := cmp.Or(b.unpack(), b.prepare()); err != nil {
		return nil, err
	}
	var err error
	// Fission's command line writes "build" for a builder's own command.
	if recipe := recipes[b.Recipe]; recipe != nil && slices.Contains([]string{"", "build", "/build"}, strings.TrimSpace(b.Command)) {
		// A recipe works in place. An enclosing folder stays, since an entry point may name it.
		b.deployment, b.dir = b.dir, filepath.Join(b.dir, archive.Enclosing(b.dir))
		err = recipe(b)
	} else {
		err = b.runCommand(strings.Fields(cmp.Or(strings.TrimSpace(b.Command), "/build")))
	}
	if err != nil {
		return nil, err
	}
	return b.pack()
}

func (b *build) unpack() error {
	received, err := os.Open(b.path("received"))
	if err != nil {
		return err
	}
	defer received.Close()
	if b.source = b.dir; !archive.Is(received) {
		name := "source"
		if rt := runtimes.Named(b.Recipe); rt != nil {
			name = rt.MainFile
		}
		b.source = filepath.Join(b.dir, filepath.Base(cmp.Or(b.Filename, name)))
		return cmp.Or(os.Mkdir(b.dir, 0o755), os.Rename(received.Name(), b.source))
	}
	limits := limit.Defaults()
	limits.Unpacked.Max, limits.Files.Max = b.Unpacked, b.Files
	a, err := archive.Open(received, b.Size, limits)
	if err != nil {
		return err
	}
	return a.Unpack(b.dir)
}

func (b *build) pack() (*os.File, error) {
	info, err := os.Stat(b.deployment)
	if err != nil {
		return nil, errors.New("its command succeeded, and wrote nothing at $DEPLOY_PKG; copy the result there")
	}
	name := ""
	if !info.IsDir() && (b.Packed || b.Recipe != "") {
		return os.Open(b.deployment)
	} else if !info.IsDir() {
		name = filepath.Base(b.deployment)
	}
	files, err := archive.Collect(b.deployment, name, nil)
	if err != nil {
		return nil, fmt.Errorf("cannot pack the result: %w", err)
	} else if len(files) == 0 {
		return nil, errors.New("its command left $DEPLOY_PKG empty")
	}
	packed, err := os.Create(b.path("packed"))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(archive.Pack(packed, files), packed.Close()); err != nil {
		return nil, fmt.Errorf("cannot pack the result: %w", err)
	}
	return os.Open(packed.Name())
}
