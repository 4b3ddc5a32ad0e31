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

// A container's log directory, as the runtime and the kubelet keep it.
type container struct {
	t     *testing.T
	dir   string
	ticks int
}

func (c *container) write(text string) {
	f, err := os.OpenFile(filepath.Join(c.dir, liveName), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	stoketest.Must(c.t, err)
	defer f.Close()
	_, err = f.WriteString(text)
	stoketest.Must(c.t, err)
}

func (c *container) stamp() string {
	c.ticks++
	return time.Unix(1e9, int64(c.ticks)).UTC().Format(time.RFC3339Nano)
}

func (c *container) print(lines ...string) {
	for _, line := range lines {
		c.write(c.stamp() + " stdout F " + line + "\n")
	}
}

func (c *container) rotate() (path string) {
	path = filepath.Join(c.dir, fmt.Sprint(liveName, ".", c.ticks))
	stoketest.Must(c.t, os.Rename(filepath.Join(c.dir, liveName), path))
	c.write("")
	return path
}

func (c *container) compress(path string) {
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

// reader returns a function that checks what a new collector has read since its last call.
func (c *container) reader() func(want ...string) {
	files, lines := &tail{dir: c.dir}, newAssembler(limit.Defaults())
	c.t.Cleanup(files.close)
	return func(want ...string) {
		c.t.Helper()
		files.open()
		for p, ok := files.next(); ok; p, ok = files.next() {
			lines.add(p)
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
	c := &container{t: t, dir: t.TempDir()}
	expect := c.reader()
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
	c.reader()("a", "b", "c", "d", "e")

	c.print("last")
	stoketest.Must(t, os.RemoveAll(c.dir))
	expect("last")
}

func TestPiecesAreJoinedIntoLines(t *testing.T) {
	c := &container{t: t, dir: t.TempDir()}
	expect := c.reader()
	c.write(c.stamp() + " stdout P be\n" + c.stamp() + " stderr F between\r\ngarbage\n" + c.stamp() + " stdout F g")
	expect("between")
	c.write("un\n" + c.stamp() + " stdout F \n")
	expect("begun", "")
}

func TestAMarkIsReadEvenInPieces(t *testing.T) {
	c := &container{t: t, dir: t.TempDir()}
	c.write(c.stamp() + " stdout P \x1f[requ\n" + c.stamp() + " stdout P est a1] be\n")
	c.print("gun", "plain")
	c.reader()("a1: begun", "plain")
}
