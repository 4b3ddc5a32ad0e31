package v1

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/stokefn/stoke/internal/resource/schedule"
)

// TimeTrigger is a timer, which calls a function on a cron schedule.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=stoke,shortName=tt
// +kubebuilder:printcolumn:name=Cron,type=string,JSONPath=`.spec.cron`
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionref.name`
// +kubebuilder:printcolumn:name=Last,type=string,JSONPath=`.status.lastRun.result`
// +kubebuilder:printcolumn:name=Next,type=string,JSONPath=`.status.nextRun`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type TimeTrigger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   TimeTriggerSpec   `json:"spec"`
	Status TimeTriggerStatus `json:"status,omitzero"`
}

// The values of [TimeTriggerSpec.Overlap], which applies when a timer is due while an earlier firing is still running.
const (
	// OverlapAllow starts the new firing alongside the running firings.
	OverlapAllow = "allow"
	// OverlapSkip drops the new firing.
	OverlapSkip = "skip"
	// OverlapWait delays the new firing until the running firing has ended. Only the latest delayed firing is kept.
	OverlapWait = "wait"
)

// TimeTriggerSpec describes when a timer fires and what it calls. Fission does not have the overlap, deadline and
// maxRetries fields.
//
// +kubebuilder:pruning:PreserveUnknownFields
type TimeTriggerSpec struct {
	FunctionReference FunctionReference `json:"functionref"`
	// Cron is the schedule. It is a cron expression of five fields, or of six fields with the seconds first, or a
	// shorthand such as @daily or "@every 90s". It may begin with CRON_TZ=ZONE. Otherwise the server's time zone
	// applies.
	Cron string `json:"cron"`
	// Method is the HTTP method of the request that the function gets. The default is POST.
	Method string `json:"method,omitempty"`
	// Subpath is the path of the request that the function gets, and may include a query. The default is /.
	Subpath string `json:"subpath,omitempty"`

	// Overlap sets what happens when the timer is due while an earlier firing is still running. With allow (the
	// default), both run. With skip, the new firing is dropped. With wait, the new firing starts after the earlier
	// firing ends.
	Overlap string `json:"overlap,omitempty"`
	// Deadline is how long after its due time a firing may still start, for example after server downtime. The default
	// is 1h.
	Deadline *metav1.Duration `json:"deadline,omitempty"`
	// MaxRetries is how many times a failed firing is retried. The default is 0.
	MaxRetries int `json:"maxRetries,omitempty"`
}

// TimeTriggerStatus shows a timer's next, current and last firings. A restarted server resumes the timer from this
// status.
//
// +kubebuilder:pruning:PreserveUnknownFields
type TimeTriggerStatus struct {
	// NextRun is the time at which the timer is next due.
	NextRun metav1.Time `json:"nextRun,omitzero"`
	// ObservedCron is the schedule from which nextRun was computed.
	ObservedCron string `json:"observedCron,omitempty"`
	// Pending lists the firings that are running or waiting to run, oldest first.
	Pending []Firing `json:"pending,omitempty"`
	// LastRun is the result of the firing that most recently ended, or was skipped or missed.
	LastRun *FiringResult `json:"lastRun,omitempty"`

	// Conditions holds the Ready condition, which is true when the timer is valid and its function can be called.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Firing is one run of a timer, either scheduled or started manually.
type Firing struct {
	// ID identifies the firing, as TIMER@TIME. The ID of a manual run also has a random suffix.
	ID string `json:"id"`
	// Time is when the firing was due, or when the manual run was requested.
	Time metav1.Time `json:"time"`
}

// The values of [FiringResult.Result].
const (
	FiringSucceeded = "Succeeded"
	FiringFailed    = "Failed"
	// FiringSkipped means that the firing did not run, because earlier firings were still running.
	FiringSkipped = "Skipped"
	// FiringMissed means that the firing did not run, because it could not start before its deadline.
	FiringMissed = "Missed"
)

// FiringResult is the outcome of a firing.
type FiringResult struct {
	Firing `json:",inline"`
	// Result is Succeeded, Failed, Skipped or Missed.
	Result string `json:"result"`
	// Message explains why the firing did not succeed.
	Message string `json:"message,omitempty"`
}

// GetConditions implements [Object].
func (t *TimeTrigger) GetConditions() []metav1.Condition { return t.Status.Conditions }

// Default implements [Object].
func (t *TimeTrigger) Default() {
	spec := &t.Spec
	spec.FunctionReference.setDefaults()
	setDefault(&spec.Method, http.MethodPost)
	setDefault(&spec.Overlap, OverlapAllow)
	setDefault(&spec.Deadline, &metav1.Duration{Duration: time.Hour})
	spec.Method = strings.ToUpper(spec.Method)
	spec.Overlap = strings.ToLower(spec.Overlap)
	spec.Subpath = "/" + strings.TrimPrefix(spec.Subpath, "/")
}

var timerMethods = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions,
}

// Validate implements [Object].
func (t *TimeTrigger) Validate() field.ErrorList {
	p := checkMetadata(&t.ObjectMeta, validateDNSSubdomain)
	spec := &t.Spec
	p.checkSingleFunction(specPath.Child("functionref"), &spec.FunctionReference)
	if _, err := schedule.Parse(spec.Cron); err != nil {
		p.addInvalid(specPath.Child("cron"), spec.Cron, err.Error())
	}
	p.checkOneOf(specPath.Child("method"), spec.Method, timerMethods...)
	if _, err := url.ParseRequestURI(spec.Subpath); err != nil {
		p.addInvalid(specPath.Child("subpath"), spec.Subpath, "must be a path, with or without a query")
	}
	p.checkOneOf(specPath.Child("overlap"), spec.Overlap, OverlapAllow, OverlapSkip, OverlapWait)
	if spec.Deadline != nil && spec.Deadline.Duration < time.Second {
		p.addInvalid(specPath.Child("deadline"), spec.Deadline.Duration.String(), "must be at least 1s")
	}
	p.checkRange(specPath.Child("maxRetries"), spec.MaxRetries, 0, maxAttempts)
	return field.ErrorList(p)
}
