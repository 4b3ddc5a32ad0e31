package agent_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/compute/agent"
)

// A user's build commands can impersonate the agent, so Build must cope with arbitrary bytes in place of reports.
func FuzzReports(f *testing.F) {
	seeds := []string{
		`{"Output": "aGk="}` + "\n" + `{"Size": 2}` + "\nab",
		`{"Size": 3}` + "\nab",
		`{"Size": -1}` + "\n",
		`{"Error": "no"}` + "\n",
		"{",
	}
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, reports []byte) {
		conn := struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(reports), io.Discard}
		isComplete := false
		err := agent.Build(conn, agent.Job{}, strings.NewReader(""), io.Discard, func(archive io.Reader, size int64) error {
			n, err := io.Copy(io.Discard, archive)
			isComplete = n == max(size, 0)
			return err
		})
		if err == nil && !isComplete {
			t.Error("a build succeeded without the whole of its archive")
		}
	})
}
