// Package protocol defines the messages between the workflow engine and a workflow's program.
// docs/workflow-protocol.md explains them, for the author of a runtime.
package protocol

import (
	"encoding/json"

	v1 "github.com/stokefn/stoke/api/v1"
)

// The types of the messages that the engine sends.
const (
	// Start is the first message of a session.
	Start = "start"
	// Attempt tells the program to execute a step of the kind run.
	Attempt = "attempt"
	// Result gives the program a step's output or error, which has been stored.
	Result = "result"
)

// The types of the messages that a program sends.
const (
	// Step announces the next step that the program has reached.
	Step = "step"
	// Done reports how an attempt has ended.
	Done = "done"
	// Idle says that the program can do nothing more until it gets another message.
	Idle = "idle"
	// Abandon says that the program no longer wants a step's result. Only a state machine sends it.
	Abandon = "abandon"
	// End reports the workflow's output or error.
	End = "end"
)

// A Message is one line of a session. Each type of message uses only a few of the fields.
type Message struct {
	Type string `json:"type"`
	// Run is set in Start.
	Run *Run `json:"run,omitempty"`
	// Step is the number of the step that the message is about. A program numbers its steps from 1.
	Step int    `json:"step,omitempty"`
	Name string `json:"name,omitempty"`
	// After is set in Step and in End. It is the number of results that the workflow had been given by then.
	After int `json:"after,omitempty"`

	Input  json.RawMessage `json:"input,omitempty"`
	Output json.RawMessage `json:"output,omitempty"`
	Error  *v1.RunError    `json:"error,omitempty"`
	// IsFinal is set in Done if the error is not worth retrying.
	IsFinal bool `json:"final,omitempty"`
	Attempt int  `json:"attempt,omitempty"`

	// MayStart is the number of a step whose first attempt the program may begin without an Attempt message.
	// The program then sets HasStarted in that step's message.
	MayStart   int  `json:"mayStart,omitempty"`
	HasStarted bool `json:"started,omitempty"`

	// Received is set in Idle. It is the number of messages that the program has read.
	Received int `json:"received,omitempty"`
	// Listening is set in Idle. It lists the steps of the kind wait whose events the program still wants.
	Listening []int `json:"listening,omitempty"`

	Options
}

// Run identifies the run of a session.
type Run struct {
	ID string `json:"id"`
	// UID differs even between runs that have had the same id.
	UID string `json:"uid"`
}

// Options describe a step. A duration is a text such as "90s" or "7d".
type Options struct {
	Kind   string `json:"kind,omitempty"`
	Target string `json:"target,omitempty"`
	// A sleep has either a Duration, or a time to sleep Until.
	Duration string `json:"duration,omitempty"`
	Until    string `json:"until,omitempty"`
	// Timeout limits a wait, or each attempt of a call.
	Timeout    string `json:"timeout,omitempty"`
	Retries    *int   `json:"retries,omitempty"`
	Backoff    string `json:"backoff,omitempty"`
	MaxBackoff string `json:"maxBackoff,omitempty"`

	// Only a state machine sets the remaining options.

	// Jitter is the share of each pause before a retry that is random.
	Jitter *float64 `json:"-"`
	// Branch and Region are described at [v1.RunEvent].
	Branch, Region string `json:"-"`
}
