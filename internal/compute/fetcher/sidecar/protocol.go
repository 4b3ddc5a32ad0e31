// Package sidecar implements the fetcher that runs in each runtime pod, and the client through which the pool controls that fetcher.
// The pool sends the code to the sidecar, so a pod needs no credential for the archive store.
// The sidecar uses mutual TLS, and accepts the pool as its only client.
package sidecar

import (
	"errors"
	"time"

	"github.com/stokefn/stoke/internal/auth/peer"
	"github.com/stokefn/stoke/internal/compute/fetcher"
	"github.com/stokefn/stoke/internal/limit"
)

const (
	// Port is the TCP port on which a sidecar listens.
	Port = 18888
	// CodeDir is the mount path of the volume in which a sidecar shares the code with its runtime.
	CodeDir = "/userfunc"
	// ConfigVariable is the environment variable that holds a sidecar's [Config], as JSON.
	ConfigVariable = "STOKE_FETCHER"
)

// Config holds a sidecar's settings.
type Config struct {
	// Key is the sidecar's private key.
	Key peer.Key
	// Pool is the public key of the pool, which is the only client that the sidecar accepts.
	Pool string
	// Runtime is the address of the runtime in the same pod.
	Runtime string
	// BuiltIn is set if the runtime is one of Stoke's built-in runtimes. The sidecar warms up only built-in runtimes.
	BuiltIn bool `json:",omitempty"`
	// Events, if set, is the address on which the sidecar accepts the WebSocket notifications that Fission's runtimes send to their fetcher.
	Events string `json:",omitempty"`
}

// State is a sidecar's report on its runtime.
type State struct {
	// Claim is the claim of the load request that the sidecar accepted. It is zero if the sidecar has accepted no load request.
	Claim Claim
	// Loaded is set once the load has succeeded.
	Loaded bool
	// CPU is the total CPU time that the pod's processes have used, not counting the sidecar.
	CPU time.Duration
}

// A Claim identifies the function version that a runtime was assigned, and the revision of that version's Secrets and ConfigMaps.
type Claim struct{ Name, UID, Revision string }

// A loadHeader is the line of JSON that starts the body of a load request. The bytes of the archive follow the line.
type loadHeader struct {
	Claim Claim
	// Request is nil for a container function, whose image already holds its code.
	Request *fetcher.LoadRequest `json:"Order"`
	// Values holds the files of the function's Secrets and ConfigMaps, by their paths relative to the root directory.
	Values map[string][]byte
	// MaxUnpacked is the maximum size of the archive after unpacking, in bytes.
	MaxUnpacked int64 `json:"Unpacked"`
	// MaxFiles is the maximum number of files in the archive.
	MaxFiles int64 `json:"Files"`
}

func (h *loadHeader) limits() limit.Set {
	limits := limit.Defaults()
	limits.UnpackedSize.Max = h.MaxUnpacked
	limits.ArchiveFiles.Max = h.MaxFiles
	return limits
}

// A remoteError is a fetcher's error in a form that can be sent as JSON.
// Kind identifies the original error, so that errors.Is and errors.As still work for the client.
type remoteError struct{ Kind, Message string }

// kindRefused is the Kind of a [fetcher.RefusedError].
const kindRefused = "refused"

var sentinelsByKind = map[string]error{
	"claimed":     fetcher.ErrClaimed,
	"unreachable": fetcher.ErrUnreachable,
	"hung up":     fetcher.ErrHungUp,
}

func newRemoteError(err error) remoteError {
	if errors.As(err, new(*fetcher.RefusedError)) {
		return remoteError{Kind: kindRefused, Message: err.Error()}
	}
	for kind, sentinel := range sentinelsByKind {
		if errors.Is(err, sentinel) {
			return remoteError{Kind: kind, Message: err.Error()}
		}
	}
	return remoteError{Message: err.Error()}
}

func (e remoteError) Error() string { return e.Message }

func (e remoteError) Unwrap() error {
	if e.Kind == kindRefused {
		return &fetcher.RefusedError{Message: e.Message}
	}
	return sentinelsByKind[e.Kind]
}
