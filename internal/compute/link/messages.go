// Package link connects routers and log collectors to the control role.
//
// Each router or collector keeps one TLS connection to the leader, and both ends write lines of JSON on it.
// That one connection carries loans of slots, asynchronous calls, request counts and logs.
// Each end ignores fields that it does not know, so that two releases can work together during an upgrade.
//
// On one machine there is no connection. The dispatcher calls the pool directly, through the same [Pool] interface.
package link

import (
	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/observe/meter"
)

const (
	// Path is where the control role accepts links. The HTTP request for it is upgraded to the link's protocol.
	Path     = "/link/v1"
	protocol = "stoke-link"
)

// A message is one line on the connection. It has one field set, or no field if it is a heartbeat.
// The JSON keys must not change, because two releases share the connection during an upgrade.
type message struct {
	// The client sends these. Its first message is Hello.
	Hello       *hello          `json:",omitempty"`
	Ask         *Demand         `json:",omitempty"`
	Return      *returnedSlots  `json:",omitempty"`
	MarkFailed  *failedInstance `json:"Condemn,omitempty"`
	Report      []Usage         `json:",omitempty"`
	Acknowledge uint64          `json:",omitempty"`
	Request     *request        `json:",omitempty"`
	// Goodbye returns every loan. A client that disconnects without it may still be using its slots.
	Goodbye bool `json:",omitempty"`

	// The host sends these.
	Loan      *Loan      `json:",omitempty"`
	Recall    *Recall    `json:",omitempty"`
	Ended     *Ended     `json:",omitempty"`
	Busy      *Busy      `json:",omitempty"`
	Instances *Instances `json:",omitempty"`
	Grants    *Grants    `json:",omitempty"`
	Refusal   *Refusal   `json:",omitempty"`
	Sync      *Sync      `json:",omitempty"`
	Reply     *reply     `json:",omitempty"`
	// Draining follows the host's last reply. The host has not acted on any request that has no reply by then.
	Draining bool `json:",omitempty"`
}

// hello lists the loans that a dispatcher still holds from an earlier connection.
type hello struct{ Held []Loan }

type returnedSlots struct {
	Instance string
	Slots    int
}

type failedInstance struct {
	Instance string
	Why      Fault
}

// A request asks the host to store something. It has one field set besides ID.
type request struct {
	ID     uint64
	Call   *Call               `json:",omitempty"`
	Counts []meter.KeyedCounts `json:",omitempty"`
	Logs   *LogBatch           `json:",omitempty"`
}

// A reply answers the request with the same ID.
type reply struct {
	ID uint64
	// CallID is the invocation id of a call that was stored.
	CallID  string         `json:",omitempty"`
	Failure *failure.Error `json:",omitempty"`
}

// A Call is an asynchronous call that a router has accepted. Its fields are bytes because JSON strings must be UTF-8.
type Call struct {
	// Record is the event, in the form in which the queue stores it.
	Record   []byte
	DedupKey []byte
	Caller   string
	// StartsRun is set if the call goes to a workflow.
	StartsRun bool `json:",omitempty"`
}

// A LogBatch is some lines of one pod's output.
type LogBatch struct {
	Version  VersionRef
	Instance string
	Entries  []v1.LogEntry
}

func (n Loan) message() message      { return message{Loan: &n} }
func (n Recall) message() message    { return message{Recall: &n} }
func (n Ended) message() message     { return message{Ended: &n} }
func (n Busy) message() message      { return message{Busy: &n} }
func (n Instances) message() message { return message{Instances: &n} }
func (n Grants) message() message    { return message{Grants: &n} }
func (n Refusal) message() message   { return message{Refusal: &n} }
func (n Sync) message() message      { return message{Sync: &n} }

// notice returns the notice that a message wraps, or nil.
func (m *message) notice() Notice {
	switch {
	case m.Loan != nil:
		return *m.Loan
	case m.Recall != nil:
		return *m.Recall
	case m.Ended != nil:
		return *m.Ended
	case m.Busy != nil:
		return *m.Busy
	case m.Instances != nil:
		return *m.Instances
	case m.Grants != nil:
		return *m.Grants
	case m.Refusal != nil:
		return *m.Refusal
	case m.Sync != nil:
		return *m.Sync
	}
	return nil
}
