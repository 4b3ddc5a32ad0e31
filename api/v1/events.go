package v1

import (
	"net/http"
	"time"
)

// The types in this file are not resources: they are what the verbs for events answer with.

// Why an event became a dead letter.
const (
	DeadRetriesExhausted = "retries_exhausted"
	// DeadRejected is an asynchronous call that got a 4xx other than 408 and 429.
	DeadRejected = "http_4xx"
	DeadExpired  = "expired"
	// DeadOrphaned is an event whose function or trigger was deleted while it waited.
	DeadOrphaned = "orphaned"
	// DeadResultRefused succeeded, but its destination or response topic would not take the result.
	DeadResultRefused = "result_refused"
)

// DeadLetter is an event that was given up on, and is kept until it is redriven or purged.
//
// +kubebuilder:object:generate=false
type DeadLetter struct {
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	Function  string `json:"function"`
	// Source is KIND/NAME: the trigger, or for an asynchronous call the function.
	Source   string    `json:"source"`
	Reason   string    `json:"reason"`
	Message  string    `json:"message"`
	Attempts int       `json:"attempts"`
	Accepted time.Time `json:"accepted"`
	Died     time.Time `json:"died"`

	// Lists leave these out. Response is that of the last attempt, if it got one, cut to 64 KiB.
	Request  *EventRequest  `json:"request,omitempty"`
	Response *EventResponse `json:"response,omitempty"`
}

// EventRequest is what a function is sent for an event.
//
// +kubebuilder:object:generate=false
type EventRequest struct {
	Method string `json:"method"`
	// URL is the path and the query.
	URL    string      `json:"url"`
	Header http.Header `json:"header,omitempty"`
	Body   []byte      `json:"body,omitempty"`
}

// EventResponse is what a function answered.
//
// +kubebuilder:object:generate=false
type EventResponse struct {
	Status int    `json:"status"`
	Body   []byte `json:"body,omitempty"`
}

// TimerRun is how a timer's run by hand ended.
//
// +kubebuilder:object:generate=false
type TimerRun struct {
	FiringResult `json:",inline"`
	Response     *EventResponse `json:"response,omitempty"`
}

// TopicMessage is one of the latest messages of a built-in topic.
//
// +kubebuilder:object:generate=false
type TopicMessage struct {
	ID          string    `json:"id"`
	Time        time.Time `json:"time"`
	ContentType string    `json:"contentType,omitempty"`
	// Body is the first 64 KiB of Size bytes.
	Body []byte `json:"body,omitempty"`
	Size int    `json:"size"`
}

// Publication is a message that has been stored.
//
// +kubebuilder:object:generate=false
type Publication struct {
	ID string `json:"id"`
	// Triggers counts those of a built-in topic that will deliver it.
	Triggers int `json:"triggers"`
}
