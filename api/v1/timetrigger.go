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

// TimeTrigger is a timer: it calls a function on a schedule.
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

// What a timer does when it is due while an earlier firing runs.
const (
	OverlapAllow = "allow"
	OverlapSkip  = "skip"
	// OverlapWait holds the latest firing back until the one before has ended.
	OverlapWait = "wait"
)

// TimeTriggerSpec describes a timer. Overlap, Deadline and MaxRetries are Stoke's additions.
//
// +kubebuilder:pruning:PreserveUnknownFields
type TimeTriggerSpec struct {
	FunctionReference FunctionReference `json:"functionref"`
	// Cron is five fields, six with seconds first, or a word such as @daily or "@every 90s".
	// CRON_TZ=ZONE may come first; without it the zone is the server's.
	Cron string `json:"cron"`
	// Method is POST by default.
	Method string `json:"method,omitempty"`
	// Subpath is the path that the function sees, with any query. The default is /.
	Subpath string `json:"subpath,omitempty"`

	// Overlap is allow (the default), skip or wait.
	Overlap string `json:"overlap,omitempty"`
	// Deadline is how late a firing may begin. The default is 1h.
	Deadline *metav1.Duration `json:"deadline,omitempty"`
	// MaxRetries is how many more times a firing that fails is tried.
	MaxRetries int `json:"maxRetries,omitempty"`
}

// TimeTriggerStatus is also the timer's memory, from which a restarted server goes on.
//
// +kubebuilder:pruning:PreserveUnknownFields
type TimeTriggerStatus struct {
	// NextRun is when ObservedCron is next due.
	NextRun      metav1.Time `json:"nextRun,omitzero"`
	ObservedCron string      `json:"observedCron,omitempty"`
	// Pending are the firings that have not ended, oldest first.
	Pending []Firing      `json:"pending,omitempty"`
	LastRun *FiringResult `json:"lastRun,omitempty"`

	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Firing is one time that a timer was due, or was run by hand.
type Firing struct {
	// ID is NAME@TIME, with a suffix for a run by hand.
	ID   string      `json:"id"`
	Time metav1.Time `json:"time"`
}

// How a firing ended.
const (
	FiringSucceeded = "Succeeded"
	FiringFailed    = "Failed"
	// FiringSkipped was due while another ran.
	FiringSkipped = "Skipped"
	// FiringMissed was past its deadline when the server came to it.
	FiringMissed = "Missed"
)

// FiringResult is a firing that has ended.
type FiringResult struct {
	Firing  `json:",inline"`
	Result  string `json:"result"`
	Message string `json:"message,omitempty"`
}

// GetConditions implements [Object].
func (t *TimeTrigger) GetConditions() []metav1.Condition { return t.Status.Conditions }

// Default implements [Object].
func (t *TimeTrigger) Default() {
	s := &t.Spec
	s.FunctionReference.setDefaults()
	fill(&s.Method, http.MethodPost)
	fill(&s.Overlap, OverlapAllow)
	fill(&s.Deadline, &metav1.Duration{Duration: time.Hour})
	s.Method, s.Overlap = strings.ToUpper(s.Method), strings.ToLower(s.Overlap)
	s.Subpath = "/" + strings.TrimPrefix(s.Subpath, "/")
}

// Validate implements [Object].
func (t *TimeTrigger) Validate() field.ErrorList {
	p := checkMeta(&t.ObjectMeta, dottedName)
	s := &t.Spec
	p.oneFunction(specPath.Child("functionref"), &s.FunctionReference)
	if _, err := schedule.Parse(s.Cron); err != nil {
		p.invalid(specPath.Child("cron"), s.Cron, err.Error())
	}
	p.oneOf(specPath.Child("method"), s.Method, http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions)
	if _, err := url.ParseRequestURI(s.Subpath); err != nil {
		p.invalid(specPath.Child("subpath"), s.Subpath, "must be a path, with or without a query")
	}
	p.oneOf(specPath.Child("overlap"), s.Overlap, OverlapAllow, OverlapSkip, OverlapWait)
	if s.Deadline != nil && s.Deadline.Duration < time.Second {
		p.invalid(specPath.Child("deadline"), s.Deadline.Duration.String(), "must be at least 1s")
	}
	p.between(specPath.Child("maxRetries"), s.MaxRetries, 0, mostAttempts)
	return field.ErrorList(p)
}
