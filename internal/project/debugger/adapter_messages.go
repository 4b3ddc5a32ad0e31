package debugger

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// An adapterMessage is a request, a response or an event of the Debug Adapter Protocol.
type adapterMessage struct {
	Seq  int    `json:"seq"`
	Type string `json:"type"`

	// Command is set in a request and in its response.
	Command   string          `json:"command,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`

	// These are set in a response.
	RequestSeq *int   `json:"request_seq,omitempty"`
	Success    *bool  `json:"success,omitempty"`
	Message    string `json:"message,omitempty"`

	Event string `json:"event,omitempty"`
	// Body is set in a response or an event.
	Body json.RawMessage `json:"body,omitempty"`
}

func newEvent(name string, body map[string]any) adapterMessage {
	encoded, _ := json.Marshal(body) // Encoding plain strings, numbers and booleans cannot fail.
	return adapterMessage{Type: "event", Event: name, Body: encoded}
}

// newFailure returns the response to a request that has failed.
func newFailure(request adapterMessage, reason string) adapterMessage {
	return adapterMessage{Type: "response", Command: request.Command, RequestSeq: &request.Seq, Success: new(false), Message: reason}
}

var errNotAdapterMessage = errors.New("not a message of the Debug Adapter Protocol")

// readMessage reads one message. It accepts only the protocol's one header, so a web page cannot pass off an HTTP request as a message.
func readMessage(r *bufio.Reader) (adapterMessage, error) {
	header, err := r.ReadSlice('\n')
	if err != nil {
		return adapterMessage{}, err
	}
	lengthText, isLength := strings.CutPrefix(string(header), "Content-Length:")
	length, err := strconv.Atoi(strings.TrimSpace(lengthText))
	if !isLength || err != nil || length < 0 || length > maxMessageBytes {
		return adapterMessage{}, errNotAdapterMessage
	}
	blankLine, err := r.ReadSlice('\n')
	if err != nil || string(blankLine) != "\r\n" {
		return adapterMessage{}, errNotAdapterMessage
	}
	content, err := io.ReadAll(io.LimitReader(r, int64(length)))
	if err != nil {
		return adapterMessage{}, err
	}
	var message adapterMessage
	err = json.Unmarshal(content, &message)
	return message, err
}

func writeMessage(w io.Writer, message adapterMessage) error {
	content, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "Content-Length: %d\r\n\r\n%s", len(content), content)
	return err
}

// readMessages returns a channel of the messages on a connection. The channel is closed when a read fails.
// To stop the reading, the caller must end ctx and close the connection.
func readMessages(ctx context.Context, conn io.Reader) <-chan adapterMessage {
	messages := make(chan adapterMessage)
	go func() {
		defer close(messages)
		reader := bufio.NewReader(conn)
		for {
			message, err := readMessage(reader)
			if err != nil {
				return
			}
			select {
			case messages <- message:
			case <-ctx.Done():
				return
			}
		}
	}()
	return messages
}
