package workflow

import (
	"sync"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/resource/store"
)

// A mailbox holds what other goroutines have to tell an execution. Posting never blocks, so a runtime can always write.
// The limits on a run's size, on a session's size and on parallel calls bound what a mailbox can hold.
type mailbox struct {
	// hasItems holds a signal once an item has been posted.
	hasItems chan struct{}

	mu    sync.Mutex
	items []any
}

// These are the items of a mailbox.
type (
	// A wakeUp says that a run of a workflow has become due. received is nil unless an event from outside is the cause.
	wakeUp struct {
		workflow store.Key
		received *receivedEvent
	}
	// A programMessage has come from the program of a session.
	programMessage struct {
		session *session
		protocol.Message
	}
	// A sessionEnd says that the program has ended a session, or that the session has failed.
	sessionEnd struct {
		session *session
		err     error
	}
	// A callEnd says how an attempt of a call has ended. If child is set, the call has started that run.
	callEnd struct {
		step     int
		settings *stepSettings
		child    string
		// outcome is nil if the child has not ended, or if the call was not sent because the server is stopping.
		outcome *outcome
	}
)

// A receivedEvent is an event from outside a run, which has been stored.
type receivedEvent struct {
	v1.RunEvent
	// sequence is that of the event's record. received is the run's [runstore.Run.Received] with the event.
	sequence, received int64
}

func (m *mailbox) post(item any) {
	m.mu.Lock()
	m.items = append(m.items, item)
	m.mu.Unlock()
	notify(m.hasItems)
}

func (m *mailbox) take() []any {
	m.mu.Lock()
	defer m.mu.Unlock()
	items := m.items
	m.items = nil
	return items
}
