//go:build unix

package agent

import (
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/runtimes"
	"github.com/stokefn/stoke/runtimes/binary"
	"github.com/stokefn/stoke/runtimes/command"
	"github.com/stokefn/stoke/runtimes/go/host"
	"github.com/stokefn/stoke/runtimes/static"
)

// This file loads a function when the agent is its runtime.

// serverMode is the argument with which an interpreted runtime starts the agent, to run a command or a static site in its place.
// That runtime has prepared the environment already.
const serverMode = "server"

// loaders holds the loader of each runtime that is not interpreted, and so starts as the agent.
var loaders = map[string]func(*code) (http.Handler, error){
	"go":     loadGo,
	"binary": loadBinary,
}

// code is what the agent has been asked to load.
type code struct {
	request host.LoadRequest
	plan    runtimes.Plan
	// dir is the working directory. It is the project's directory, or the directory that holds a single file.
	dir          string
	isSingleFile bool
}

// newLoader returns the loader for a mode of the agent, which is the name of a runtime or serverMode.
func newLoader(mode string) host.Loader {
	return func(request host.LoadRequest) (http.Handler, error) {
		c := &code{request: request, dir: request.Filepath, isSingleFile: !codebase.IsDir(request.Filepath, ".")}
		if len(request.Plan) > 0 {
			if err := json.Unmarshal(request.Plan, &c.plan); err != nil {
				return nil, err
			}
		} else if !c.isSingleFile {
			return nil, host.PlanRequiredError(mode)
		}
		if err := c.enterDir(); err != nil {
			return nil, err
		}
		if mode != serverMode {
			if err := c.addProgramsToPath(); err != nil {
				return nil, err
			}
		}

		switch {
		case c.plan.Static != "":
			return static.New(filepath.Join(c.dir, c.plan.Static), c.plan.Fallback)
		case c.plan.Command != "":
			return command.StartShell(c.plan.Command)
		}
		return loaders[mode](c)
	}
}

// enterDir makes the code's directory the working directory. A single file has lost its name,
// so for a command or a static site it is copied to a directory in which it has that name again.
func (c *code) enterDir() (err error) {
	switch {
	case c.isSingleFile && c.plan.NeedsAgent():
		c.dir, err = os.MkdirTemp("", "code")
		if err == nil {
			err = copyFile(c.request.Filepath, filepath.Join(c.dir, filepath.Base(cmp.Or(c.request.Filename, "main"))))
		}
	case c.isSingleFile:
		c.dir = filepath.Dir(c.request.Filepath)
	}
	return cmp.Or(err, os.Chdir(c.dir))
}

func (c *code) addProgramsToPath() error {
	var dirs []string
	for _, dir := range c.plan.Path {
		dirs = append(dirs, filepath.Join(c.dir, dir))
	}
	return os.Setenv("PATH", strings.Join(append(dirs, os.Getenv("PATH")), ":"))
}

func loadBinary(c *code) (http.Handler, error) {
	if c.isSingleFile {
		return binary.Load(c.dir, c.request.Filepath, cmp.Or(c.request.Filename, "the script"))
	}
	name := c.plan.Files[0]
	return binary.Load(c.dir, filepath.Join(c.dir, name), name)
}

// copyFile copies a file, and makes the copy executable.
func copyFile(source, target string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	return archive.WriteFile(target, file, 0o755)
}
