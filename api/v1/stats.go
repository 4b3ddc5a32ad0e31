package v1

import "time"

// Stats holds a function's metrics for a window of time that ends now. It is an API response, not a resource.
//
// +kubebuilder:object:generate=false
type Stats struct {
	Namespace string `json:"namespace"`
	Function  string `json:"function"`
	// Total covers the whole window. Its Instances field is an exception, and is the current number of instances.
	Total Sample `json:"total"`
	// Suspended is the current number of suspended instances. Total and Samples do not count them as instances.
	Suspended int `json:"suspended"`
	// Samples has one entry for each step of the window, oldest first. A step with no calls and no instances is
	// omitted.
	Samples []Sample `json:"samples"`
	// StepSeconds is the length of the period that each sample covers.
	StepSeconds int `json:"stepSeconds"`
}

// Sample holds a function's metrics for a period that starts at Time.
//
// +kubebuilder:object:generate=false
type Sample struct {
	Time time.Time `json:"time"`
	// Requests counts all calls to the function, both HTTP requests and events.
	Requests int64 `json:"requests"`
	// Errors counts the calls whose response was a 5xx or was cut off.
	Errors int64 `json:"errors"`
	// ColdStarts counts the instances that were loaded while a call waited.
	ColdStarts int64 `json:"coldStarts"`
	// WakeUps counts the suspended instances that were thawed while a call waited. A wake-up is not a cold start.
	WakeUps int64 `json:"wakeUps"`
	// Instances is the highest number of instances during the period.
	Instances int `json:"instances"`
	// P50, P95 and P99 are percentiles of the time until a response began, in seconds. The time includes any wait for
	// an instance.
	P50 float64 `json:"p50"`
	P95 float64 `json:"p95"`
	P99 float64 `json:"p99"`
}
