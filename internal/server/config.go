package server

import (
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/stokefn/stoke/internal/limit"
)

// Config is a server's settings.
type Config struct {
	DataDir string
	// The addresses of the public router, the API, and the router that only
	// functions can use.
	Listen, APIListen, InternalListen string

	// These are described in dispatch.Options.
	DialTimeout, KeepAlive time.Duration
	Retries                int

	// DrainTimeout bounds the wait for requests in flight when the server stops.
	DrainTimeout time.Duration
	// MaxInstances is described in pool.Options.
	MaxInstances int
	// PoolShrinkAfter is how long after a burst a pool returns to its size.
	PoolShrinkAfter time.Duration

	Limits limit.Set
	Log    *slog.Logger
}

// Defaults returns the settings that apply unless they are changed.
func Defaults() Config {
	return Config{
		Listen:          "127.0.0.1:8888",
		APIListen:       "127.0.0.1:8889",
		InternalListen:  "127.0.0.1:0",
		DialTimeout:     2 * time.Second,
		KeepAlive:       time.Minute,
		Retries:         3,
		DrainTimeout:    time.Minute,
		MaxInstances:    256,
		PoolShrinkAfter: 15 * time.Second,
		Limits:          limit.Defaults(),
		Log:             slog.Default(),
	}
}

// Version is that of this build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
