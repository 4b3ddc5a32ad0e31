package pool

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/auth/token"
	"github.com/stokefn/stoke/internal/failure"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A Link joins one dispatcher to the pool. It is two ordered streams of plain
// messages: only Receive waits, and nothing is answered in place, so it can be
// a direct call or a network connection. Slot counts travel as differences,
// which add up to the same whichever way two messages cross.
type Link interface {
	// Ask replaces the dispatcher's demand for a version.
	Ask(Demand)
	// Return gives back recalled slots that are no longer in use.
	Return(instance string, slots int)
	// Condemn says that an instance must take no more requests.
	Condemn(instance string, why Fault)
	// Report says which instances were used since the last report.
	Report([]Usage)
	// Acknowledge answers a [Sync].
	Acknowledge(id uint64)
	// Receive waits for notices. After an error the link is dead.
	Receive(ctx context.Context) ([]Notice, error)
	Close()
}

// A VersionRef names a version. The UID tells it from a namesake.
type VersionRef struct {
	store.Key
	UID types.UID
}

// RefOf returns a reference to version.
func RefOf(version *v1.FunctionVersion) VersionRef {
	return VersionRef{store.KeyOf(version), version.UID}
}

// A Demand says that requests are waiting, or with no Slots that none is.
type Demand struct {
	Version VersionRef
	// Slots counts requests in flight as well as those that wait. A total stays
	// true while a loan is on its way, where the number waiting would not.
	Slots int
	// Service is how long the quickest recent request took, or 0 if unknown.
	Service time.Duration
	// Stalled is how long requests have waited with no other finishing.
	Stalled time.Duration
}

// A Fault is why a dispatcher has given up on an instance.
type Fault int

// The faults.
const (
	Spent   Fault = iota + 1 // it has served its one request
	Stuck                    // a request outlasted the function's timeout
	Broken                   // a connection failed
	Unsound                  // it said that it had an error after which it should not go on
)

// Usage is one dispatcher's recent use of one instance.
type Usage struct {
	Instance string
	// Served counts the requests that were answered, and Peak the most at once.
	Served, Peak int
}

// A Notice is a [Loan], a [Recall], an [Ended], a [Busy], a [Refusal], a [Sync] or [Grants].
type Notice interface{ notice() }

// A Loan lends more of an instance's slots.
type Loan struct {
	Version  VersionRef
	Instance string
	Address  Address
	Slots    int
	// Once limits the instance to one request.
	Once bool
	// Loaded is how long the instance took to load, if it has only just done so.
	Loaded time.Duration `json:",omitempty"`
}

// A Recall asks for slots back, as soon as they are free.
type Recall struct {
	Version  VersionRef
	Instance string
	Slots    int
	// Expired says that the instance is about to be stopped, though it still has requests.
	Expired bool `json:",omitempty"`
}

// Ended says that an instance has gone, for the requests that it left unanswered.
type Ended struct {
	Version     VersionRef
	Instance    string
	OutOfMemory bool
}

// Busy answers a demand that waits because others have all the slots.
type Busy struct{ Version VersionRef }

// Grants are the tokens that routes may require, as hashes. They travel with the link
// so that a router needs no right to read where they are kept.
type Grants struct{ Tokens []token.Grant }

// A Refusal ends a demand that cannot be met.
type Refusal struct {
	Version VersionRef
	Failure failure.Error
}

// A Sync asks to be acknowledged once the dispatcher's view has reached a mark.
type Sync struct {
	ID   uint64
	Mark store.Mark
}

func (Loan) notice()    {}
func (Recall) notice()  {}
func (Refusal) notice() {}
func (Busy) notice()    {}
func (Ended) notice()   {}
func (Grants) notice()  {}
func (Sync) notice()    {}
