package bench

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stokefn/stoke/internal/stoketest"
)

// BenchmarkLargePackage compares deploying 200 MiB with a tenth of that, and its cold start with one file's.
func BenchmarkLargePackage(b *testing.B) {
	const large = 200
	l := node
	stoketest.Need(b, l.needs...)
	var s *stoketest.Server
	peaks := map[string][]float64{}
	for _, mebibytes := range []int{large / 10, large} {
		s = stoketest.Start(b)
		cmd := s.Command("deploy", projectOf(b, l, mebibytes), "--name=large", "--onceonly")
		stoketest.Must(b, cmd.Start())
		done := make(chan error, 1)
		go func() { done <- cmd.Wait() }()
		// A child's rusage starts from its parent's peak, so that will not do.
		var cli float64
		for len(done) == 0 {
			cli = max(cli, peakOf(cmd.Process.Pid))
			time.Sleep(2 * time.Millisecond)
		}
		stoketest.Must(b, <-done)
		peaks["cli"], peaks["server"] = append(peaks["cli"], cli), append(peaks["server"], peakOf(s.ServerPID()))
	}
	for who, peak := range peaks {
		figures(b, peak[1], who+"-MiB")
		atMost(b, 1.2, peak[1]/peak[0], who+"-large/tenth")
	}

	s.Run("deploy", stoketest.File(b, "one.js", l.hello("hello")), "--onceonly")
	one, big := coldFromCache(b, s, "one", "large")
	atMost(b, 2, big/one, "large/one")
}

// projectOf returns a hello function with files of a MiB that do not compress.
func projectOf(b *testing.B, l language, mebibytes int) string {
	dir, noise := stoketest.Dir(b, map[string]string{"index.js": l.hello("hello")}), rand.NewChaCha8([32]byte{})
	for i := range mebibytes {
		data, err := io.ReadAll(io.LimitReader(noise, 1<<20))
		stoketest.Must(b, err)
		stoketest.Must(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".bin")), data, 0o644))
	}
	return dir
}
