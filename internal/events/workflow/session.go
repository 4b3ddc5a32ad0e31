package workflow

import (
	"slices"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/workflow/history"
	"github.com/stokefn/stoke/internal/events/workflow/protocol"
	"github.com/stokefn/stoke/internal/events/workflow/statemachine"
)

// A program is the other end of a session. It posts its messages to the execution's mailbox.
type program interface {
	send(messages []protocol.Message)
	// setBusySince says from when the function's timeout counts. The time is zero while the program is not at work.
	setBusySince(since time.Time)
	close()
}

// A session is one live call of a run's program, from its beginning.
type session struct {
	program program
	// steps holds the settings of each step that the program has announced, at the index of its number less one.
	steps []*stepSettings
	// attempts holds the time at which each attempt in progress began, by the number of its step.
	attempts map[int]time.Time
	// outbox holds the messages to send after any results.
	outbox []protocol.Message

	// hasAnswered is set once the program has sent a message. Until then, it gets nothing but the first message.
	hasAnswered bool
	// sentCount and resultCount count the messages, and the results among them, that have been sent.
	sentCount, resultCount int
	// mayStart is the highest step that the program has been allowed to begin by itself.
	mayStart int
	// idleSince is zero unless the program is idle. listening is what its last idle message listed.
	idleSince time.Time
	listening []int

	hasEnded bool
	// err is why the session has ended, unless the program ended it.
	err error
}

// openSession starts the run's program. If the program has been deleted, it ends the run and leaves the session nil.
func (x *execution) openSession() error {
	h := x.history
	if h.Spec == nil {
		exists, err := x.codeExists()
		if err != nil {
			return err
		}
		if !exists {
			x.fail(v1.ErrorCodeMissing, "version %s, which the run needs, has been deleted; to go on with other code, retry with --latest", h.Version)
			return nil
		}
	}

	s := &session{attempts: map[int]time.Time{}, sentCount: 1}
	x.session = s
	s.mayStart = x.stepThatMayStart()
	start := protocol.Message{Type: protocol.Start, Run: &protocol.Run{ID: x.key.Name, UID: h.Start.UID}, Input: h.Start.Input, MayStart: s.mayStart}
	if h.Spec == nil {
		s.program = x.callCode(s, start)
		return nil
	}
	s.program = &machineProgram{machine: statemachine.New(h.Spec), session: s, mail: &x.mail}
	s.program.send([]protocol.Message{start})
	return nil
}

func (x *execution) closeSession() {
	if x.session != nil {
		x.session.program.close()
		x.session = nil
	}
}

// stepThatMayStart returns the number of the next step, if the program may begin that step without asking. Otherwise it returns 0.
// That saves a round trip for each of a series of steps.
func (x *execution) stepThatMayStart() int {
	h := x.history
	next := len(h.Steps) + 1
	if !x.isReplayed() || !x.mayBeginAttempt() || h.HasRemovedSteps() || int64(next) > x.Limits.RunSteps.Max {
		return 0
	}
	// A step that the program begins can crash the instance before the engine has heard of it. After a crash, the engine must learn which step causes it.
	if x.losses != (lossCount{}) {
		return 0
	}
	return next
}

// send gives the program the results that it has not had, which must have been stored, and then the outbox.
func (s *session) send(h *history.History, mayStart int) {
	if !s.hasAnswered {
		return
	}
	var messages []protocol.Message
	for _, step := range h.Results[s.resultCount:] {
		messages = append(messages, protocol.Message{Type: protocol.Result, Step: step.Number, Name: step.Name, Output: step.Output, Error: step.Error})
	}
	if len(messages) > 0 {
		messages[0].MayStart = mayStart
		s.mayStart = max(s.mayStart, mayStart)
	}
	messages = append(messages, s.outbox...)
	s.resultCount = len(h.Results)
	s.outbox = nil
	if len(messages) > 0 {
		s.sentCount += len(messages)
		s.idleSince = time.Time{}
		s.program.send(messages)
	}
	busySince := s.oldestAttempt()
	if busySince.IsZero() && s.idleSince.IsZero() {
		busySince = time.Now()
	}
	s.program.setBusySince(busySince)
}

func (s *session) isAttempting(step int) bool { return !s.attempts[step].IsZero() }

// oldestAttempt returns when the oldest attempt in progress began, or zero.
func (s *session) oldestAttempt() time.Time {
	var oldest time.Time
	for _, began := range s.attempts {
		oldest = earliest(oldest, began)
	}
	return oldest
}

// awaitedSteps returns the pending steps, apart from the waits that the program no longer listens to.
func (s *session) awaitedSteps(h *history.History) []*history.Step {
	return slices.DeleteFunc(slices.Clone(h.Pending), func(step *history.Step) bool {
		return step.Kind == v1.StepWait && !slices.Contains(s.listening, step.Number)
	})
}

// A machineProgram is the [program] for a Workflow resource.
type machineProgram struct {
	machine *statemachine.Machine
	session *session
	mail    *mailbox
}

func (p *machineProgram) send(messages []protocol.Message) {
	for _, reply := range p.machine.Handle(messages) {
		p.mail.post(programMessage{p.session, reply})
	}
}

func (p *machineProgram) setBusySince(time.Time) {}
func (p *machineProgram) close()                 {}
