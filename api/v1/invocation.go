package v1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// InvocationConfig says how a function's asynchronous calls are delivered. A change applies to those that wait.
//
// +kubebuilder:pruning:PreserveUnknownFields
type InvocationConfig struct {
	Retry RetryPolicy `json:"retry,omitzero"`
	// MaxAge is how long after it was accepted a call may still begin. The default is 6h.
	MaxAge *metav1.Duration `json:"maxAge,omitempty"`
	// OnSuccess and OnFailure are sent the call's result.
	OnSuccess *Destination `json:"onSuccess,omitempty"`
	OnFailure *Destination `json:"onFailure,omitempty"`
	// Parallelism is how many calls run at once. The default is 32. It is Stoke's addition.
	Parallelism int `json:"parallelism,omitempty"`
}

// RetryPolicy says how often a call that fails is tried, and when.
//
// +kubebuilder:pruning:PreserveUnknownFields
type RetryPolicy struct {
	// MaxAttempts counts the first. The default is 3.
	MaxAttempts int `json:"maxAttempts,omitempty"`
	// The pause doubles from BackoffBase (1s) to BackoffCap (5m).
	BackoffBase *metav1.Duration `json:"backoffBase,omitempty"`
	BackoffCap  *metav1.Duration `json:"backoffCap,omitempty"`
	// Jitter takes up to half off each pause, at random. The default is true.
	Jitter *bool `json:"jitter,omitempty"`
}

// Destination is either a function or a topic.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Destination struct {
	Function *FunctionReference `json:"function,omitempty"`
	Topic    *TopicReference    `json:"topic,omitempty"`
}

// TopicReference names a built-in topic, or one of a broker that the server is set up with.
//
// +kubebuilder:pruning:PreserveUnknownFields
type TopicReference struct {
	// MessageQueueType is statestore by default.
	MessageQueueType string `json:"messageQueueType,omitempty"`
	Topic            string `json:"topic"`
}

// ProvisionedConcurrency keeps instances loaded.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ProvisionedConcurrency struct {
	// Target is how many, as with MinScale.
	Target int `json:"target,omitempty"`
}

// Default fills in what the settings leave out.
func (i *InvocationConfig) Default() {
	fill(&i.Retry.MaxAttempts, 3)
	fill(&i.Retry.BackoffBase, &metav1.Duration{Duration: time.Second})
	fill(&i.Retry.BackoffCap, &metav1.Duration{Duration: max(5*time.Minute, i.Retry.BackoffBase.Duration)})
	fill(&i.Retry.Jitter, new(true))
	fill(&i.MaxAge, &metav1.Duration{Duration: 6 * time.Hour})
	fill(&i.Parallelism, 32)
	for _, d := range []*Destination{i.OnSuccess, i.OnFailure} {
		if d != nil && d.Function != nil {
			d.Function.setDefaults()
		}
		if d != nil && d.Topic != nil {
			defaultQueueType(&d.Topic.MessageQueueType)
		}
	}
}

const (
	mostAttempts    = 100
	mostParallelism = 1000
)

func (p *problems) invocation(path *field.Path, i *InvocationConfig) {
	p.between(path.Child("retry", "maxAttempts"), i.Retry.MaxAttempts, 1, mostAttempts)
	p.between(path.Child("parallelism"), i.Parallelism, 1, mostParallelism)
	p.upToAWeek(path.Child("maxAge"), i.MaxAge)
	p.upToAWeek(path.Child("retry", "backoffBase"), i.Retry.BackoffBase)
	p.upToAWeek(path.Child("retry", "backoffCap"), i.Retry.BackoffCap)
	p.destination(path.Child("onSuccess"), i.OnSuccess)
	p.destination(path.Child("onFailure"), i.OnFailure)
}

func (p *problems) upToAWeek(path *field.Path, d *metav1.Duration) {
	if d != nil && (d.Duration <= 0 || d.Duration > 7*24*time.Hour) {
		p.invalid(path, d.Duration.String(), "must be more than zero, and at most 168h")
	}
}

func (p *problems) destination(path *field.Path, d *Destination) {
	switch {
	case d == nil:
	case (d.Function == nil) == (d.Topic == nil):
		*p = append(*p, field.Required(path, "either a function or a topic"))
	case d.Function != nil:
		p.oneFunction(path.Child("function"), d.Function)
	default:
		p.topicReference(path.Child("topic"), d.Topic)
	}
}
