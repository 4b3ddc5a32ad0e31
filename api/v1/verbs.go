package v1

import "time"

// The types in this file are not resources. They are the responses of the API's endpoints under /apis/stoke/v1.

// ServerInfo describes a server.
//
// +kubebuilder:object:generate=false
type ServerInfo struct {
	Version string `json:"version"`
	// Backend is local or kubernetes.
	Backend string `json:"backend"`
	// Router is the URL under which routes are served.
	Router string `json:"router"`
	// Token describes the token that made the request.
	Token Token `json:"token"`
}

// StoredArchive is an archive in the server's blob store.
//
// +kubebuilder:object:generate=false
type StoredArchive struct {
	// ID is the archive's SHA-256, in hex.
	ID string `json:"id"`
	// URL is the value to put in a package's spec to refer to the archive.
	URL     string    `json:"url"`
	Size    int64     `json:"size"`
	Created time.Time `json:"created"`
}

// Instance states.
const (
	InstanceWarm      = "warm"
	InstanceLoading   = "loading"
	InstanceReady     = "ready"
	InstanceSuspended = "suspended"
	InstanceRetiring  = "retiring"
)

// Instance describes a running runtime. It is either a warm runtime in a pool, or a runtime that has loaded a
// function.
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
	// Memory is the instance's last measured memory use, in bytes, as counted against the memory budget of the
	// server's machine.
	Memory int64 `json:"memory,omitempty"`
}

// Log streams.
const (
	StreamStdout = "stdout"
	StreamStderr = "stderr"
	// StreamPlatform holds Stoke's own messages about an instance, such as why the instance ended.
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
	// RequestID is the ID of the request during which the line was printed, if the runtime reports it. For an event,
	// it is the event's ID.
	RequestID string `json:"requestId,omitempty"`
	Message   string `json:"message"`
}

// Check is the result of a health check of one part of the platform.
//
// +kubebuilder:object:generate=false
type Check struct {
	Name    string `json:"name"`
	Healthy bool   `json:"healthy"`
	// Degraded is true if the part is healthy, but is working with reduced capabilities.
	Degraded bool   `json:"degraded,omitempty"`
	Message  string `json:"message"`
}

// The values of [Token.Access], which sets what a token may do.
const (
	// AccessFull allows reading, writing and calling functions.
	AccessFull = "full"
	// AccessRead allows only reading. It does not allow calling functions or reading the values of Secrets.
	AccessRead = "read"
	// AccessCall allows only calling routes that require a token.
	AccessCall = "call"
)

// Token is a credential for the API, and for routes that require a token.
//
// +kubebuilder:object:generate=false
type Token struct {
	Name string `json:"name"`
	// Namespace, if set, is the only namespace that the token can access.
	Namespace string `json:"namespace,omitempty"`
	// Access is full (the default), read or call.
	Access  string    `json:"access"`
	Created time.Time `json:"created,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	// Secret is the value to send as the bearer token. The server returns it only once, when the token is created.
	Secret string `json:"secret,omitempty"`
}
