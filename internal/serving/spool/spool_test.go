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
	s, random := disk.New("f"), rand.New(rand.NewPCG(1, 2))
	source, check := rand.NewChaCha8([32]byte{}), rand.NewChaCha8([32]byte{})
	got, want := make([]byte, inMemory), make([]byte, inMemory)
	unread := 0
	// The reader stays behind, so the file is never emptied, and the ring wraps.
	for total := 0; total < onDisk+(8<<20); {
		piece := got[:8*(1+random.IntN(inMemory/8))]
		_, _ = source.Read(piece)
		stoketest.Equal(t, "the outcome", s.Offer(piece), Taken)
		for total, unread = total+len(piece), unread+len(piece); unread > 1<<20; {
			n, err := s.Read(got)
			stoketest.Must(t, err)
			if _, _ = check.Read(want[:n]); !bytes.Equal(got[:n], want[:n]) {
				t.Fatalf("the bytes differ near %d", total-unread)
			}
			unread -= n
		}
	}
	s.End(io.EOF)
	rest, err := io.ReadAll(s)
	stoketest.Must(t, err)
	stoketest.Equal(t, "the length of the rest", len(rest), unread)
	stoketest.Equal(t, "the room in use", disk.used, 0)
}

// fill offers a spool bytes until it refuses, and returns how many it took and why it stopped.
func fill(s *Spool) (taken int, outcome Outcome) {
	for piece := make([]byte, inMemory); ; taken += len(piece) {
		if outcome = s.Offer(piece); outcome != Taken {
			return taken, outcome
		}
	}
}

func TestAnOwnerHasHalfOfWhatOthersLeave(t *testing.T) {
	disk := &Disk{Dir: t.TempDir(), Size: 2 << 20}
	expect := func(s *Spool, wantTaken int, wantOutcome Outcome) {
		t.Helper()
		taken, outcome := fill(s)
		stoketest.Equal(t, "what "+s.owner+" was given, and why no more", []int{taken, int(outcome)}, []int{wantTaken, int(wantOutcome)})
	}
	first := disk.New("a")
	expect(first, inMemory+1<<20, DiskFull)
	expect(disk.New("a"), inMemory, DiskFull)
	expect(disk.New("b"), inMemory+512<<10, DiskFull)
	expect(disk.New("c"), inMemory+256<<10, DiskFull)
	first.Release()
	expect(disk.New("d"), inMemory+640<<10, DiskFull)

	files, err := os.ReadDir(disk.Dir)
	stoketest.Must(t, err)
	stoketest.Equal(t, "the number of files with names", len(files), 0)
}
