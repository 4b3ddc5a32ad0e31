package v1

import "time"

// Stats is how a function has fared over a window of time that ends now. It is not a resource.
//
// +kubebuilder:object:generate=false
type Stats struct {
	Namespace string `json:"namespace"`
	Function  string `json:"function"`
	// Total is the whole window, but for its Instances, which are those that there are now.
	Total Sample `json:"total"`
	// Samples are the window's steps, oldest first. One with no call and no instance is left out.
	Samples     []Sample `json:"samples"`
	StepSeconds int      `json:"stepSeconds"`
}

// Sample is what happened to a function from a time on.
//
// +kubebuilder:object:generate=false
type Sample struct {
	Time time.Time `json:"time"`
	// Requests counts calls of every kind, and Errors those that got a 5xx or whose answer broke off.
	Requests int64 `json:"requests"`
	Errors   int64 `json:"errors"`
	// ColdStarts counts the instances that were loaded while a call waited.
	ColdStarts int64 `json:"coldStarts"`
	// Instances is the most that there were.
	Instances int `json:"instances"`
	// These are percentiles of the seconds until an answer began, any wait for an instance included.
	P50 float64 `json:"p50"`
	P95 float64 `json:"p95"`
	P99 float64 `json:"p99"`
}
