package debugger

import (
	"bufio"
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAnHTTPRequestIsNotAMessage(t *testing.T) {
	request := "POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}"
	if _, err := readMessage(bufio.NewReader(strings.NewReader(request))); !errors.Is(err, errNotAdapterMessage) {
		t.Errorf("got %v, want %v", err, errNotAdapterMessage)
	}
}

func FuzzReadMessage(f *testing.F) {
	f.Add("Content-Length: 45\r\n\r\n" + `{"seq":1,"type":"request","command":"attach"}`)
	f.Add("Content-Length: -1\r\n\r\n")
	f.Add("Content-Length: 9\r\n\r\n{")
	f.Fuzz(func(t *testing.T, input string) {
		message, err := readMessage(bufio.NewReader(strings.NewReader(input)))
		if err != nil {
			return
		}
		var written bytes.Buffer
		stoketest.Must(t, writeMessage(&written, message))
		again, err := readMessage(bufio.NewReader(&written))
		stoketest.Must(t, err)
		stoketest.Equal(t, "the sequence number", again.Seq, message.Seq)
		stoketest.Equal(t, "the command", again.Command, message.Command)
	})
}
