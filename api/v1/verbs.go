package v1

import "time"

// The types in this file are not resources: they are what Stoke's own verbs,
// under /apis/stoke/v1, answer with.

// ServerInfo describes a server.
//
// +kubebuilder:object:generate=false
type ServerInfo struct {
	Version string `json:"version"`
	// Backend is local or kubernetes.
	Backend string `json:"backend"`
	// Router is the URL under which routes are served.
	Router string `json:"router"`
	// Token is the one that asked.
	Token Token `json:"token"`
}

// StoredArchive is an archive in the server's blob store.
//
// +kubebuilder:object:generate=false
type StoredArchive struct {
	// ID is the archive's SHA-256, in hex.
	ID string `json:"id"`
	// URL is how a package refers to the archive.
	URL     string    `json:"url"`
	Size    int64     `json:"size"`
	Created time.Time `json:"created"`
}

// Instance states.
const (
	InstanceWarm     = "warm"
	InstanceLoading  = "loading"
	InstanceReady    = "ready"
	InstanceRetiring = "retiring"
)

// Instance is a live runtime: warm in a pool, or loaded with a function.
//
// +kubebuilder:object:generate=false
type Instance struct {
	Name        string    `json:"name"`
	Namespace   string    `json:"namespace"`
	Environment string    `json:"environment"`
	Function    string    `json:"function,omitempty"`
	Version     string    `json:"version,omitempty"`
	State       string    `json:"state"`
	Started     time.Time `json:"started"`
	// PID is set when the instance is a process on the server's machine.
	PID int `json:"pid,omitempty"`
	// Memory is the bytes that count against that machine's budget, as last measured.
	Memory int64 `json:"memory,omitempty"`
}

// Log streams.
const (
	StreamStdout = "stdout"
	StreamStderr = "stderr"
	// StreamPlatform holds what Stoke says about an instance, such as why it ended.
	StreamPlatform = "platform"
)

// LogEntry is one line of a function's output.
//
// +kubebuilder:object:generate=false
type LogEntry struct {
	Time     time.Time `json:"time"`
	Version  string    `json:"version"`
	Instance string    `json:"instance"`
	Stream   string    `json:"stream"`
	// RequestID is that of the request that printed the line, if the runtime tells. An event's is its own id.
	RequestID string `json:"requestId,omitempty"`
	Message   string `json:"message"`
}

// Check is the health of one part of the platform.
//
// +kubebuilder:object:generate=false
type Check struct {
	Name    string `json:"name"`
	Healthy bool   `json:"healthy"`
	// Degraded is set on a healthy part that works with less than it could have.
	Degraded bool   `json:"degraded,omitempty"`
	Message  string `json:"message"`
}

// What a token may do.
const (
	AccessFull = "full"
	// AccessRead changes nothing, calls no function and sees no Secret's values.
	AccessRead = "read"
	// AccessCall is only for routes that require a token.
	AccessCall = "call"
)

// Token is a credential for the API, and for routes that require one.
//
// +kubebuilder:object:generate=false
type Token struct {
	Name string `json:"name"`
	// Namespace, if set, is the only one that it reaches.
	Namespace string `json:"namespace,omitempty"`
	// Access is full by default.
	Access  string    `json:"access"`
	Created time.Time `json:"created,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	// Secret is what to send as the bearer token. It is told once, when the token is made.
	Secret string `json:"secret,omitempty"`
}
