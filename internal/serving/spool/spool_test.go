package spool

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestBytesComeOutAsTheyWentIn(t *testing.T) {
	disk := &Disk{Dir: t.TempDir(), Size: 1 << 30}
	s := disk.NewSpool("f")
	random := rand.New(rand.NewPCG(1, 2))
	// These two generators have the same seed. One produces the bytes to write, and the other the bytes to expect.
	source := rand.NewChaCha8([32]byte{})
	check := rand.NewChaCha8([32]byte{})
	got := make([]byte, maxInMemory)
	want := make([]byte, maxInMemory)
	var total, unread int
	// The reader stays 1 MiB behind the writer, so the file never becomes empty, and the ring buffer wraps around.
	for total < maxOnDisk+(8<<20) {
		piece := got[:8*(1+random.IntN(maxInMemory/8))]
		_, _ = source.Read(piece)
		stoketest.Equal(t, "the result of a write", s.TryWrite(piece), Written)
		total += len(piece)
		unread += len(piece)
		for unread > 1<<20 {
			n, err := s.Read(got)
			stoketest.Must(t, err)
			_, _ = check.Read(want[:n])
			if !bytes.Equal(got[:n], want[:n]) {
				t.Fatalf("the bytes differ near %d", total-unread)
			}
			unread -= n
		}
	}
	s.CloseWrite(io.EOF)
	rest, err := io.ReadAll(s)
	stoketest.Must(t, err)
	stoketest.Equal(t, "the length of the rest", len(rest), unread)
	stoketest.Equal(t, "the disk space in use", disk.used, 0)
}

// fill writes to a spool until a write is refused. It returns how many bytes were written, and the result of the refused write.
func fill(s *Spool) (written int, result WriteResult) {
	piece := make([]byte, maxInMemory)
	for {
		result = s.TryWrite(piece)
		if result != Written {
			return written, result
		}
		written += len(piece)
	}
}

func TestAnOwnerHasHalfOfWhatOthersLeave(t *testing.T) {
	disk := &Disk{Dir: t.TempDir(), Size: 2 << 20}
	expect := func(s *Spool, wantWritten int, wantResult WriteResult) {
		t.Helper()
		written, result := fill(s)
		stoketest.Equal(t, "the number of bytes that owner "+s.owner+" could write", written, wantWritten)
		stoketest.Equal(t, "the result of the last write of owner "+s.owner, result, wantResult)
	}
	first := disk.NewSpool("a")
	expect(first, maxInMemory+1<<20, DiskFull)
	expect(disk.NewSpool("a"), maxInMemory, DiskFull)
	expect(disk.NewSpool("b"), maxInMemory+512<<10, DiskFull)
	expect(disk.NewSpool("c"), maxInMemory+256<<10, DiskFull)
	first.Release()
	expect(disk.NewSpool("d"), maxInMemory+640<<10, DiskFull)

	files, err := os.ReadDir(disk.Dir)
	stoketest.Must(t, err)
	stoketest.Equal(t, "the number of files with names", len(files), 0)
}
