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

// BenchmarkLargePackage compares the peak memory of deploying 200 MiB with that of deploying 20 MiB.
// It also compares the large package's cold start with that of a single file.
func BenchmarkLargePackage(b *testing.B) {
	const large = 200
	lang := node
	stoketest.Need(b, lang.needs...)
	var stoke *stoketest.Server
	peaks := map[string][]float64{}
	for _, mebibytes := range []int{large / 10, large} {
		stoke = stoketest.Start(b)
		cmd := stoke.Command("deploy", writeLargeProject(b, lang, mebibytes), "--name=large", "--onceonly")
		stoketest.Must(b, cmd.Start())
		done := make(chan error, 1)
		go func() { done <- cmd.Wait() }()
		// Poll for the command's peak memory. Its rusage would be wrong, because a child's peak starts at the parent's peak.
		var cli float64
		for len(done) == 0 {
			cli = max(cli, peakRSS(cmd.Process.Pid))
			time.Sleep(2 * time.Millisecond)
		}
		stoketest.Must(b, <-done)
		peaks["cli"] = append(peaks["cli"], cli)
		peaks["server"] = append(peaks["server"], peakRSS(stoke.ServerPID()))
	}
	for who, peak := range peaks {
		reportMetrics(b, peak[1], who+"-MiB")
		reportAtMost(b, 1.2, peak[1]/peak[0], who+"-large/tenth")
	}

	stoke.Run("deploy", stoketest.File(b, "one.js", lang.hello("hello")), "--onceonly")
	one, big := measureCachedColdStarts(b, stoke, "one", "large")
	reportAtMost(b, 2, big/one, "large/one")
}

// writeLargeProject writes a hello function with incompressible files of 1 MiB each, and returns its directory.
func writeLargeProject(b *testing.B, lang language, mebibytes int) string {
	dir := stoketest.Dir(b, map[string]string{"index.js": lang.hello("hello")})
	noise := rand.NewChaCha8([32]byte{})
	for i := range mebibytes {
		data, err := io.ReadAll(io.LimitReader(noise, 1<<20))
		stoketest.Must(b, err)
		stoketest.Must(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".bin")), data, 0o644))
	}
	return dir
}
