// Package server configures Stoke's parts, connects them to a backend, starts them and drains them.
// No other part of the server knows which backend is in use.
//
// Each group of settings is a struct, which is declared together with its flags and defaults.
// The order of start-up and shutdown is in lifecycle.go.
package server

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/compute/agent"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

// Init runs the agent, and never returns, if a server started this program under the agent's name.
// A program that calls [Run] must call Init before anything else.
func Init() {
	if filepath.Base(os.Args[0]) == agent.Name {
		agent.Main(os.Args)
	}
}

// Run serves until ctx ends, and then drains. On one machine it calls ready once the server answers requests.
func Run(ctx context.Context, config *Config, ready func(datadir.Endpoints)) error {
	if runtime.GOOS == "windows" {
		return errors.New("the server runs on Linux and macOS; from Windows, reach one with --server and --token")
	}
	if err := config.validate(); err != nil {
		return err
	}
	var stops stopStack
	config.tracer = config.startTracing(&stops)
	stops.start(tuneGC)

	var err error
	if config.Backend == v1.BackendKubernetes {
		err = runKubernetes(ctx, config, &stops)
	} else {
		err = runLocal(ctx, config, &stops, ready)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = nil // the server was told to stop while it was starting
	}
	return errors.Join(err, stops.run())
}

// version is set by the linker in a release build.
var version string

// Version returns the version of this build.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
