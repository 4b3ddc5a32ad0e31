package event

import (
	"net/http"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// The expected bytes in this test are a stored format. If they change, existing queues can no longer be read.
func TestARecordKeepsAnyRequest(t *testing.T) {
	const stored = `{"id":"a","owner":{"kind":"Function","namespace":"n","name":"f"},"function":"f","accepted":"2026-01-02T03:04:05Z","attempts":2}` +
		"\nPUT /a?b=\xff example.com\r\nX-Latin: \xe9\r\nX-Latin: two\r\n\r\n\x00\r\n\r\n\xff"
	want := &Event{
		ID:       "a",
		Owner:    Owner{Kind: "Function", Namespace: "n", Name: "f"},
		Function: "f",
		Accepted: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Attempts: 2,
		Request: Request{
			Method: "PUT",
			URL:    "/a?b=\xff",
			Host:   "example.com",
			Header: http.Header{"X-Latin": {"\xe9", "two"}},
			Body:   []byte("\x00\r\n\r\n\xff"),
		},
	}
	got := new(Event)
	err := Unmarshal([]byte(stored), got)
	if err != nil || !cmp.Equal(got, want) {
		t.Errorf("read %+v (%v)", got, err)
	}
	if written := Marshal(want); string(written) != stored {
		t.Errorf("wrote %q", written)
	}

	minimal := &Event{Request: Request{Method: "GET", URL: "/", Header: http.Header{}, Body: []byte{}}}
	got = new(Event)
	err = Unmarshal(Marshal(minimal), got)
	if err != nil || !cmp.Equal(got, minimal) {
		t.Errorf("a request with no host, header or body became %+v (%v)", got, err)
	}

	for length := range len(stored) - len(want.Body) {
		truncated := stored[:length]
		if err := Unmarshal([]byte(truncated), got); err == nil {
			t.Errorf("the truncated record %q was accepted", truncated)
		}
	}
}
