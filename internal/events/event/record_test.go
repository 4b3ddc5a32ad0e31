package event

import (
	"net/http"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// The bytes are a stored format.
func TestARecordKeepsAnyRequest(t *testing.T) {
	const stored = `{"id":"a","owner":{"kind":"Function","namespace":"n","name":"f"},"function":"f","accepted":"2026-01-02T03:04:05Z","attempts":2}` +
		"\nPUT /a?b=\xff example.com\r\nX-Latin: \xe9\r\nX-Latin: two\r\n\r\n\x00\r\n\r\n\xff"
	want := &Event{
		ID: "a", Owner: Owner{"Function", "n", "f"}, Function: "f", Accepted: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Attempts: 2,
		Request: Request{"PUT", "/a?b=\xff", "example.com", http.Header{"X-Latin": {"\xe9", "two"}}, []byte("\x00\r\n\r\n\xff")},
	}
	got := new(Event)
	if err := Unmarshal([]byte(stored), got); err != nil || !cmp.Equal(got, want) || string(Marshal(want)) != stored {
		t.Errorf("read %+v (%v), and wrote %q", got, err, Marshal(want))
	}

	bare := &Event{Request: Request{Method: "GET", URL: "/", Header: http.Header{}, Body: []byte{}}}
	if got = new(Event); Unmarshal(Marshal(bare), got) != nil || !cmp.Equal(got, bare) {
		t.Errorf("a request with no host, header or body became %+v", got)
	}
	for cut := range len(stored) - len(want.Body) {
		if Unmarshal([]byte(stored[:cut]), got) == nil {
			t.Errorf("%q was taken for a record", stored[:cut])
		}
	}
}
