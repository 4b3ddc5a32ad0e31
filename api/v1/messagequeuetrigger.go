package v1

import (
	"regexp"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// MessageQueueTrigger calls a function with each message of a topic.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=stoke,shortName=mqt
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.spec.messageQueueType`
// +kubebuilder:printcolumn:name=Topic,type=string,JSONPath=`.spec.topic`
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionref.name`
// +kubebuilder:printcolumn:name=Lag,type=integer,JSONPath=`.status.lag`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type MessageQueueTrigger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   MessageQueueTriggerSpec `json:"spec"`
	Status ConsumerStatus          `json:"status,omitzero"`
}

// The types of message queue that Stoke reads.
const (
	// QueueBuiltIn is the server's own topics, which need no broker.
	QueueBuiltIn  = "statestore"
	QueueKafka    = "kafka"
	QueueNATS     = "nats-jetstream"
	QueueRabbitMQ = "rabbitmq"
)

// MessageQueueTriggerSpec describes a subscription.
//
// +kubebuilder:pruning:PreserveUnknownFields
type MessageQueueTriggerSpec struct {
	FunctionReference FunctionReference `json:"functionref"`
	// MessageQueueType is statestore (the default), kafka, nats-jetstream or rabbitmq.
	MessageQueueType string `json:"messageQueueType,omitempty"`
	// Kind is fission or keda. Stoke reads both itself, and sends keda's functions its connectors' headers too.
	Kind string `json:"mqtkind,omitempty"`

	// Topic is a Kafka topic, a NATS subject, a RabbitMQ queue or a built-in topic.
	Topic string `json:"topic"`
	// ResponseTopic is sent the function's answers, and ErrorTopic the messages that it failed on.
	ResponseTopic string `json:"respTopic,omitempty"`
	ErrorTopic    string `json:"errorTopic,omitempty"`
	// MaxRetries is how many more times a message that fails is tried.
	MaxRetries int `json:"maxRetries,omitempty"`
	// ContentType is for messages that name none. The default is application/json.
	ContentType string `json:"contentType,omitempty"`
	// Parallelism is how many messages are handled at once: by default 16, and
	// of a built-in topic 1. It is Stoke's addition.
	Parallelism int `json:"parallelism,omitempty"`

	// Metadata, and the keys of the Secret of this name, say how to reach the broker.
	Metadata map[string]string `json:"metadata,omitempty"`
	Secret   string            `json:"secret,omitempty"`

	// These are for KEDA, and have no effect.
	PollingInterval *int `json:"pollingInterval,omitempty"`
	CooldownPeriod  *int `json:"cooldownPeriod,omitempty"`
	MinReplicaCount *int `json:"minReplicaCount,omitempty"`
	MaxReplicaCount *int `json:"maxReplicaCount,omitempty"`
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	PodSpec *corev1.PodSpec `json:"podspec,omitempty"`
}

// ConsumerStatus says how a trigger keeps up with its events.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ConsumerStatus struct {
	// Lag counts the events that wait or are being handled.
	Lag int64 `json:"lag"`
	// LastError is the latest failure, of a delivery or of the source, however long ago.
	LastError     string      `json:"lastError,omitempty"`
	LastErrorTime metav1.Time `json:"lastErrorTime,omitzero"`
	// ObservedSecret is the resource version of the Secret that the Ready condition takes into account.
	ObservedSecret string `json:"observedSecret,omitempty"`

	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (t *MessageQueueTrigger) GetConditions() []metav1.Condition { return t.Status.Conditions }

// Default implements [Object].
func (t *MessageQueueTrigger) Default() {
	s := &t.Spec
	s.FunctionReference.setDefaults()
	defaultQueueType(&s.MessageQueueType)
	fill(&s.Kind, "fission")
	fill(&s.ContentType, "application/json")
	s.Kind = strings.ToLower(s.Kind)
	if s.MessageQueueType == QueueBuiltIn {
		fill(&s.Parallelism, 1)
	}
	fill(&s.Parallelism, 16)
}

func defaultQueueType(name *string) {
	*name = strings.ToLower(*name)
	fill(name, QueueBuiltIn)
}

// Validate implements [Object]. A type of queue that Stoke does not read is valid, and gets a status that says so.
func (t *MessageQueueTrigger) Validate() field.ErrorList {
	p := checkMeta(&t.ObjectMeta, dottedName)
	s := &t.Spec
	p.oneFunction(specPath.Child("functionref"), &s.FunctionReference)
	p.oneOf(specPath.Child("mqtkind"), s.Kind, "fission", "keda")
	p.required(specPath.Child("topic"), s.Topic)
	p.topic(specPath.Child("topic"), s.MessageQueueType, s.Topic)
	for _, out := range [][2]string{{"respTopic", s.ResponseTopic}, {"errorTopic", s.ErrorTopic}} {
		p.topic(specPath.Child(out[0]), s.MessageQueueType, out[1])
		if out[1] != "" && (out[1] == s.Topic || (s.MessageQueueType == QueueNATS && covers(s.Topic, out[1]))) {
			p.invalid(specPath.Child(out[0]), out[1], "is the topic that the trigger reads, so each message would go round for ever")
		}
	}
	p.between(specPath.Child("maxRetries"), s.MaxRetries, 0, mostAttempts)
	p.between(specPath.Child("parallelism"), s.Parallelism, 1, mostParallelism)
	if !isShortText(s.ContentType) {
		p.invalid(specPath.Child("contentType"), s.ContentType, "must be a media type")
	}
	return field.ErrorList(p)
}

var (
	plainTopic  = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)
	natsSubject = regexp.MustCompile(`^[^\s.$][^\s.]*(\.[^\s.]+)*$`)
)

// covers reports whether a NATS subject matches one with wildcards.
func covers(wildcard, subject string) bool {
	want, wildcard, wantMore := strings.Cut(wildcard, ".")
	got, subject, gotMore := strings.Cut(subject, ".")
	return want == ">" || ((want == "*" || want == got) && wantMore == gotMore && (!wantMore || covers(wildcard, subject)))
}

// isShortText reports whether a text fits AMQP's short string, and a header.
func isShortText(text string) bool {
	return text != "" && len(text) <= 255 && !strings.ContainsFunc(text, unicode.IsControl)
}

func (p *problems) topic(path *field.Path, queueType, name string) {
	switch {
	case name == "":
	case (queueType == QueueBuiltIn || queueType == QueueKafka) && (!plainTopic.MatchString(name) || len(name) > 249 || strings.Trim(name, ".") == ""):
		p.invalid(path, name, "must be up to 249 letters, digits, '.', '_' and '-'")
	case queueType == QueueNATS && !natsSubject.MatchString(name):
		p.invalid(path, name, "must be a NATS subject, which does not begin with '$'")
	case !isShortText(name):
		p.invalid(path, name, "must be up to 255 printable characters")
	}
}

// Validate lists what is wrong with the name of a topic.
func (t TopicReference) Validate() field.ErrorList {
	var p problems
	p.topicReference(nil, &t)
	return field.ErrorList(p)
}

func (p *problems) topicReference(path *field.Path, t *TopicReference) {
	p.oneOf(path.Child("messageQueueType"), t.MessageQueueType, QueueBuiltIn, QueueKafka, QueueNATS, QueueRabbitMQ)
	p.required(path.Child("topic"), t.Topic)
	p.topic(path.Child("topic"), t.MessageQueueType, t.Topic)
}
