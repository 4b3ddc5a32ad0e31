// Package server wires the core to a backend, and runs it. Nothing else knows
// which backend is in use.
package server

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/stokefn/stoke/internal/compute/agent"
	"github.com/stokefn/stoke/internal/storage/datadir"
)

// Init takes over the process if a server started it as the agent. A program
// that calls [Run] calls Init before anything else.
func Init() {
	if filepath.Base(os.Args[0]) == agent.Name {
		agent.Main(os.Args)
	}
}

// Run serves until ctx ends, and then drains. On one machine it calls ready once it answers.
func Run(ctx context.Context, config Config, ready func(datadir.Contact)) error {
	if runtime.GOOS == "windows" {
		return errors.New("the server runs on Linux and macOS; from Windows, reach one with --server and --token")
	}
	for _, role := range config.Roles {
		if !slices.Contains(Defaults().Roles, role) {
			return fmt.Errorf("--roles: %q is none of %s, %s and %s", role, Control, Router, Collector)
		}
	}
	config.PublicURL = strings.TrimRight(config.PublicURL, "/")
	if u, err := url.Parse(config.PublicURL); config.PublicURL != "" && (err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "") {
		return fmt.Errorf("--public-url: want a URL such as https://fn.example.com, not %q", config.PublicURL)
	}
	if err := errors.Join(config.Events.validate(), config.Telemetry.Validate()); err != nil {
		return err
	}
	var stopTracing func()
	config.tracer, stopTracing = config.Telemetry.Tracer(Version(), config.Log)
	defer stopTracing()
	defer start(paceCollector)()
	switch {
	case config.Backend == Kubernetes && len(config.Roles) > 0:
		return runKubernetes(ctx, &config)
	case config.Backend == Local && config.plays(Control) && config.plays(Router):
		return runLocal(ctx, &config, ready)
	case config.Backend == Local || config.Backend == Kubernetes:
		return errors.New("--roles: one machine runs every role in one process, and Kubernetes needs at least one")
	}
	return fmt.Errorf("--backend: %q is neither %s nor %s", config.Backend, Local, Kubernetes)
}

func (c *Config) plays(role string) bool { return slices.Contains(c.Roles, role) }

// draining returns the context that bounds the wait for requests in flight.
func (c *Config) draining() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), c.DrainTimeout)
}

// start runs tasks until the function that it returns is called, which waits for them.
func start(tasks ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for _, task := range tasks {
		wg.Go(func() { task(ctx) })
	}
	return func() {
		cancel()
		wg.Wait()
	}
}
