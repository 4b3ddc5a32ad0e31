package agent_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/compute/agent"
)

// A build can speak for its agent, so the server may be told anything.
func FuzzReports(f *testing.F) {
	for _, seed := range []string{`{"Output": "aGk="}` + "\n" + `{"Size": 2}` + "\nab", `{"Size": 3}` + "\nab", `{"Size": -1}` + "\n", `{"Error": "no"}` + "\n", "{"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, said []byte) {
		conn := struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(said), io.Discard}
		whole := false
		err := agent.Build(conn, agent.Job{}, strings.NewReader(""), io.Discard, func(archive io.Reader, size int64) error {
			n, err := io.Copy(io.Discard, archive)
			whole = n == max(size, 0)
			return err
		})
		if err == nil && !whole {
			t.Error("a build succeeded without the whole of its archive")
		}
	})
}
