// Package sidecar is a fetcher in a pod, and the client by which the pool drives
// it. The pool sends the code, so a pod holds no credential for the archives, and
// it is the only client that the sidecar's TLS admits.
package sidecar

import (
	"errors"
	"time"

	"github.com/stokefn/stoke/internal/auth/peer"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/limit"
)

const (
	// Port is where a sidecar listens.
	Port = 18888
	// CodeDir is the volume in which a sidecar shares the code with its runtime.
	CodeDir = "/userfunc"
	// Variable holds a sidecar's [Config], as JSON.
	Variable = "STOKE_FETCHER"
)

// Config is a sidecar's settings.
type Config struct {
	// Key is the sidecar's own, and Pool the public key of its client.
	Key  peer.Key
	Pool string
	// Runtime is the runtime's address.
	Runtime string
	// BuiltIn is set for Stoke's own runtimes, which are rehearsed.
	BuiltIn bool `json:",omitempty"`
	// Events, if set, is where to answer the calls that Fission's runtimes make to its fetcher.
	Events string `json:",omitempty"`
}

// State is what a sidecar knows of its runtime.
type State struct {
	// Claim is that of the load that it took, if any, and Loaded says whether that succeeded.
	Claim  Claim
	Loaded bool
	// CPU is the time that the pod's other processes have used.
	CPU time.Duration
}

// A Claim names the version that a runtime was given, and the revision of its values.
type Claim struct{ Name, UID, Revision string }

// A load is the first line of a load's body. The archive follows it.
type load struct {
	Claim Claim
	// Order is nil for a container, which has its code already.
	Order *fetcher.Order
	// Values are the files of its Secrets and ConfigMaps, by their paths from the root.
	Values          map[string][]byte
	Unpacked, Files int64
}

func (l *load) limits() limit.Set {
	limits := limit.Defaults()
	limits.Unpacked.Max, limits.Files.Max = l.Unpacked, l.Files
	return limits
}

// A verdict is the fetcher's error, in a form that can be sent.
type verdict struct{ Kind, Message string }

var sentinels = map[string]error{"claimed": fetcher.ErrClaimed, "unreachable": fetcher.ErrUnreachable, "hung up": fetcher.ErrHungUp}

func verdictOf(err error) verdict {
	if errors.As(err, new(*fetcher.RefusedError)) {
		return verdict{"refused", err.Error()}
	}
	for kind, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			return verdict{kind, err.Error()}
		}
	}
	return verdict{"", err.Error()}
}

func (v verdict) Error() string { return v.Message }

func (v verdict) Unwrap() error {
	if v.Kind == "refused" {
		return &fetcher.RefusedError{Message: v.Message}
	}
	return sentinels[v.Kind]
}
