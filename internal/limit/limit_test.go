package limit_test

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stokefn/stoke/internal/limit"
)

func TestEveryLimitHasItsDefaultAndIsRefusedByName(t *testing.T) {
	want := map[string]string{
		"max-request-body": "100MiB", "max-waiting": "10000", "max-archive-size": "512MiB", "max-unpacked-size": "2GiB",
		"max-archive-files": "200000", "max-resource-size": "1MiB", "max-log-line": "64KiB", "max-log-rate": "256KiB",
		"max-log-size": "64MiB", "max-code-cache": "4GiB", "max-builds": "2", "max-build-memory": "2GiB", "max-build-cache": "4GiB",
		"max-async-body": "1MiB", "max-queued": "2000000", "max-queue-share": "256MiB", "max-queue-size": "2GiB",
		"max-memory": "1EiB", "max-instance-memory": "512MiB", "max-instance-processes": "512", "max-instance-tmp": "512MiB",
		"max-connections": "20000", "max-buffered-bodies": "4GiB", "max-release-size": "128MiB",
		"max-dedup-keys": "5000000", "max-namespace-queue": "1GiB", "max-state-size": "2GiB", "max-namespace-state": "1GiB",
		"max-dead-letter-share": "256MiB", "max-namespace-dead-letters": "512MiB", "max-dead-letter-size": "1GiB",
		"max-run-steps": "50000", "max-run-value": "4MiB", "max-run-size": "64MiB", "max-active-runs": "500",
		"max-namespace-runs": "2GiB", "max-runs-size": "4GiB",
	}
	defaults := limit.Defaults()
	set := defaults.WithDerived()
	if got, fields := len(set.All()), reflect.TypeOf(set).NumField(); got != fields {
		t.Errorf("All lists %d of %d limits", got, fields)
	}
	for _, l := range set.All() {
		message := "over the limit on " + l.Name + ", " + want[l.Flag] + " (the server's --" + l.Flag + ")"
		if at, over := l.Check(l.Max), l.Check(l.Max+1); at != nil || over == nil || over.Error() != message {
			t.Errorf("got %v at the limit and %v over it, want nil and %q", at, over, message)
		}
		delete(want, l.Flag)
	}
}

func TestSetTakesPositiveSizesOnly(t *testing.T) {
	for text, want := range map[string]int64{
		"1": 1, "64KiB": 64 << 10, "1.5 mib": 3 << 19, "2MB": 2e6, "10,000": 10_000,
		"": 0, "0": 0, "-1": 0, "lots": 0, "1 parsec": 0, "8EiB": 0,
	} {
		l := limit.Defaults().Archive
		err := l.Set(text)
		if want == 0 && (err == nil || err.Error() != "want a positive size, such as 512MiB") {
			t.Errorf("%q: got %v, want a refusal with an example", text, err)
		}
		if want != 0 && (err != nil || l.Max != want) {
			t.Errorf("%q: got %d, %v; want %d", text, l.Max, err, want)
		}
	}
}

func TestALimitIsPrintedExactly(t *testing.T) {
	for size, want := range map[int64]string{1: "1B", 200: "200B", 1025: "1025B", 3 << 19: "1.5MiB", 100e6: "100MB", 1500 << 20: "1572864000B"} {
		l := limit.Defaults().Archive
		l.Max = size
		got := l.String()
		err := l.Set(got)
		if got != want || err != nil || l.Max != size {
			t.Errorf("%d is printed as %s, which reads as %d; want %s", size, got, l.Max, want)
		}
	}
}

func TestAReaderFailsOncePastTheLimit(t *testing.T) {
	l := limit.Limit{Max: 3}
	for _, wrap := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
		if got, err := io.ReadAll(l.Reader(wrap(strings.NewReader("abc")))); err != nil || string(got) != "abc" {
			t.Errorf("at the limit: got %q, %v", got, err)
		}
		if got, err := io.ReadAll(l.Reader(wrap(strings.NewReader("abcd")))); !errors.As(err, new(*limit.ExceededError)) || len(got) > 3 {
			t.Errorf("over the limit: got %q, %v", got, err)
		}
	}
}
