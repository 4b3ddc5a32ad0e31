package v1

// The values of [Health.Level].
const (
	// HealthIdle is a function that is ready, and has no recent calls and no instances.
	HealthIdle = "idle"
	HealthOK   = "ok"
	// HealthPending is an object that the server is still working on.
	HealthPending = "pending"
	// HealthDegraded is an object that works, although some of its recent calls failed.
	HealthDegraded = "degraded"
	// HealthOutdated is a function whose latest change failed, so that an earlier version is still serving.
	HealthOutdated = "outdated"
	HealthFailing  = "failing"
)

// Health is the server's assessment of one object. It is not a resource.
//
// +kubebuilder:object:generate=false
type Health struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Level is idle, ok, pending, degraded, outdated or failing.
	Level string `json:"level"`
	// Summary describes the state in a word or two, for people to read.
	Summary string `json:"summary"`
	// Reason is the reason of the status condition that shows a problem or work in progress. It is empty if only calls have failed.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}
