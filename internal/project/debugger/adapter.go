package debugger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"
)

// replaySeq is the lowest sequence number of the requests that the proxy repeats. An editor's own numbers never get this high.
const replaySeq = 1 << 30

var errInstanceLeft = errors.New("the instance's debugger disconnected")

// An adapterSession is an editor's session in the Debug Adapter Protocol. Editors do not reconnect in this protocol,
// so the session outlasts its instance: it connects to the next instance, and sets the editor's breakpoints there.
type adapterSession struct {
	session
	endpoint   *endpoint
	editor     net.Conn
	fromEditor <-chan adapterMessage
	// lastSeq is the sequence number of the last message to the editor. Each instance would start its own numbers again.
	lastSeq int
	setup   adapterSetup
	// unanswered holds the editor's requests that the instance has not answered, by sequence number.
	unanswered map[int]adapterMessage
	// threads holds the ids of the instance's threads that the editor has been told about.
	threads map[int]bool
	// isEnding is set once the editor has disconnected, or has asked to.
	isEnding bool
}

// An adapterConn is a connection to the debugger of one instance.
type adapterConn struct {
	net.Conn
	paths    pathMapping
	messages <-chan adapterMessage
}

func (c adapterConn) send(request adapterMessage) error {
	return writeMessage(c, c.paths.translateRequest(request))
}

// serveAdapter serves the endpoint until ctx ends.
func serveAdapter(ctx context.Context, e *endpoint) {
	serveConnections(ctx, e.listener, func(ctx context.Context, editor net.Conn) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		s := &adapterSession{
			endpoint:   e,
			editor:     editor,
			fromEditor: readMessages(ctx, editor),
			unanswered: map[int]adapterMessage{},
			threads:    map[int]bool{},
		}
		s.run(ctx)
	})
}

// run connects the editor to one instance after another, until the editor disconnects or no instance can be debugged.
func (s *adapterSession) run(ctx context.Context) {
	defer s.endpoint.markEnded(&s.session)
	previous := ""
	for {
		serving, err := s.awaitInstanceAfter(ctx, previous)
		if err == nil {
			err = s.useInstance(ctx, serving)
		}
		if s.isEnding || ctx.Err() != nil {
			return
		}
		s.forgetInstance()
		if !errors.Is(err, errInstanceLeft) || !s.setup.isComplete {
			s.sendToEditor(newEvent("output", map[string]any{"category": "important", "output": fmt.Sprintf("Stoke cannot debug the function: %v\n", err)}))
			s.sendToEditor(newEvent("terminated", map[string]any{}))
			return
		}
		previous = serving.Instance
	}
}

// awaitInstanceAfter waits until an instance other than the previous instance serves.
// The server may list an instance as ready for a moment after the instance has crashed.
func (s *adapterSession) awaitInstanceAfter(ctx context.Context, previous string) (instance, error) {
	ctx, cancel := context.WithTimeout(ctx, instanceTimeout)
	defer cancel()
	backoff := pollBackoff
	for {
		serving, err := s.endpoint.awaitInstance(ctx)
		if err != nil || serving.Instance != previous {
			return serving, err
		}
		if !backoff.Wait(ctx) {
			return instance{}, errNoInstance
		}
	}
}

// useInstance relays messages between the editor and one instance. It returns errInstanceLeft if the instance ends or is replaced.
func (s *adapterSession) useInstance(ctx context.Context, serving instance) error {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", serving.Address)
	if err != nil {
		return fmt.Errorf("%w: %w", errInstanceLeft, err)
	}
	defer closeWhenDone(ctx, conn)()
	adapter := adapterConn{Conn: conn, paths: serving.paths, messages: readMessages(ctx, conn)}
	if s.setup.isComplete {
		if err := s.replaySetup(adapter); err != nil {
			return err
		}
	}
	s.endpoint.markConnected(&s.session, serving, leave)

	for {
		select {
		case request, isOpen := <-s.fromEditor:
			if !isOpen {
				s.isEnding = true
				return nil
			}
			s.noteRequest(request)
			if err := adapter.send(request); err != nil {
				return errInstanceLeft
			}
		case message, isOpen := <-adapter.messages:
			if !isOpen {
				return errInstanceLeft
			}
			// The editor would end its session if it learned that the instance has ended.
			if !s.isEnding && (message.Event == "exited" || message.Event == "terminated") {
				return errInstanceLeft
			}
			s.forwardToEditor(message)
		}
	}
}

// replaySetup sends the editor's setup to a new instance, and waits until the instance has the editor's breakpoints.
func (s *adapterSession) replaySetup(adapter adapterConn) error {
	timeout := time.AfterFunc(instanceTimeout, func() { _ = adapter.Close() })
	defer timeout.Stop()
	seq := replaySeq
	toSend := []adapterMessage{s.setup.initialize}
	for {
		for _, request := range toSend {
			seq++
			request.Seq = seq
			if err := adapter.send(request); err != nil {
				return errInstanceLeft
			}
		}
		toSend = nil

		message, isOpen := <-adapter.messages
		hasFailed := message.Success != nil && !*message.Success
		switch {
		case !isOpen:
			return errInstanceLeft
		case message.Command == "initialize":
			toSend = []adapterMessage{s.setup.attach}
		case message.Event == "initialized":
			toSend = s.setup.configuration()
		case message.Command == "attach" && hasFailed:
			return errors.New(message.Message)
		case message.Command == "attach":
			return nil // debugpy answers the attach request last.
		case message.Event == "thread", message.Event == "stopped":
			s.forwardToEditor(message)
		}
	}
}

// noteRequest records what the session must remember of a message from the editor.
func (s *adapterSession) noteRequest(request adapterMessage) {
	if request.Type != "request" {
		return
	}
	s.setup.record(request)
	s.unanswered[request.Seq] = request
	if request.Command == "disconnect" || request.Command == "terminate" {
		s.isEnding = true
	}
}

// forwardToEditor sends the editor a message from the instance, unless the message answers a request that the proxy repeated.
func (s *adapterSession) forwardToEditor(message adapterMessage) {
	if message.RequestSeq != nil {
		if *message.RequestSeq > replaySeq {
			return
		}
		delete(s.unanswered, *message.RequestSeq)
	}
	if message.Event == "thread" {
		s.noteThread(message)
	}
	s.sendToEditor(message)
}

func (s *adapterSession) noteThread(event adapterMessage) {
	var body struct {
		Reason   string
		ThreadID int
	}
	if err := json.Unmarshal(event.Body, &body); err != nil {
		return
	}
	if body.Reason == "exited" {
		delete(s.threads, body.ThreadID)
	} else {
		s.threads[body.ThreadID] = true
	}
}

// forgetInstance tells the editor that the instance's threads have ended, and that its unanswered requests have failed.
func (s *adapterSession) forgetInstance() {
	for _, request := range s.unanswered {
		s.sendToEditor(newFailure(request, "the function's instance has ended"))
	}
	clear(s.unanswered)
	for id := range s.threads {
		s.sendToEditor(newEvent("continued", map[string]any{"threadId": id}))
		s.sendToEditor(newEvent("thread", map[string]any{"threadId": id, "reason": "exited"}))
	}
	clear(s.threads)
}

func (s *adapterSession) sendToEditor(message adapterMessage) {
	s.lastSeq++
	message.Seq = s.lastSeq
	_ = writeMessage(s.editor, message) // If the editor has gone, the next read from it fails too.
}
