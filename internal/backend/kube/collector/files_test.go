package collector

import (
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A fakeContainer writes, rotates and compresses log files as the container runtime and the kubelet do.
type fakeContainer struct {
	t   *testing.T
	dir string
	// clock is the number of timestamps that have been issued.
	clock int
}

func (c *fakeContainer) write(text string) {
	f, err := os.OpenFile(filepath.Join(c.dir, liveFileName), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	stoketest.Must(c.t, err)
	defer f.Close()
	_, err = f.WriteString(text)
	stoketest.Must(c.t, err)
}

func (c *fakeContainer) nextTimestamp() string {
	c.clock++
	return time.Unix(1e9, int64(c.clock)).UTC().Format(time.RFC3339Nano)
}

func (c *fakeContainer) print(lines ...string) {
	for _, line := range lines {
		c.write(c.nextTimestamp() + " stdout F " + line + "\n")
	}
}

func (c *fakeContainer) rotate() (path string) {
	path = filepath.Join(c.dir, fmt.Sprint(liveFileName, ".", c.clock))
	stoketest.Must(c.t, os.Rename(filepath.Join(c.dir, liveFileName), path))
	c.write("")
	return path
}

func (c *fakeContainer) compress(path string) {
	data, err := os.ReadFile(path)
	stoketest.Must(c.t, err)
	f, err := os.Create(path + ".gz")
	stoketest.Must(c.t, err)
	defer f.Close()
	w := gzip.NewWriter(f)
	_, _ = w.Write(data)
	stoketest.Must(c.t, w.Close())
	stoketest.Must(c.t, os.Remove(path))
}

// newReader starts reading the log files from the beginning. Each call of the returned
// function reads the lines that are new since the previous call, and compares them with want.
func (c *fakeContainer) newReader() func(want ...string) {
	files := &tailer{dir: c.dir}
	lines := newAssembler(limit.Defaults())
	c.t.Cleanup(files.close)
	return func(want ...string) {
		c.t.Helper()
		files.open()
		for record := range files.newRecords() {
			lines.add(record)
		}
		var got []string
		for _, entry := range lines.take() {
			got = append(got, strings.TrimPrefix(entry.RequestID+": "+entry.Message, ": "))
		}
		if !slices.Equal(got, want) {
			c.t.Errorf("read %q, want %q", got, want)
		}
	}
}

func TestEveryLineIsReadOnceAcrossRotations(t *testing.T) {
	c := &fakeContainer{t: t, dir: t.TempDir()}
	expect := c.newReader()
	expect()
	c.print("a")
	expect("a")

	c.print("b")
	first := c.rotate()
	expect("b")
	c.print("c")
	second := c.rotate()
	c.compress(first)
	c.print("d")
	c.rotate()
	c.compress(second)
	c.print("e")
	expect("c", "d", "e")
	c.newReader()("a", "b", "c", "d", "e")

	c.print("last")
	stoketest.Must(t, os.RemoveAll(c.dir))
	expect("last")
}

func TestPartialRecordsAreJoinedIntoLines(t *testing.T) {
	c := &fakeContainer{t: t, dir: t.TempDir()}
	expect := c.newReader()
	c.write(c.nextTimestamp() + " stdout P be\n" + c.nextTimestamp() + " stderr F between\r\ngarbage\n" + c.nextTimestamp() + " stdout F g")
	expect("between")
	c.write("un\n" + c.nextTimestamp() + " stdout F \n")
	expect("begun", "")
}

func TestARequestIDIsReadAcrossPartialRecords(t *testing.T) {
	c := &fakeContainer{t: t, dir: t.TempDir()}
	c.write(c.nextTimestamp() + " stdout P \x1f[requ\n" + c.nextTimestamp() + " stdout P est a1] be\n")
	c.print("gun", "plain")
	c.newReader()("a1: begun", "plain")
}
