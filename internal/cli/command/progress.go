package command

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

const redrawInterval = 100 * time.Millisecond

// A progressReader shows on a terminal how much of an upload has been read.
// It shows nothing for an upload that finishes within redrawInterval.
type progressReader struct {
	source   io.Reader
	terminal io.Writer
	size     int64

	mu        sync.Mutex // The HTTP transport may still be reading when clear is called.
	bytesRead int64
	nextDraw  time.Time
	isVisible bool
	isCleared bool
}

func newProgressReader(terminal io.Writer, source io.Reader, size int64) *progressReader {
	return &progressReader{source: source, terminal: terminal, size: size, nextDraw: time.Now().Add(redrawInterval)}
}

func (p *progressReader) Read(buffer []byte) (int, error) {
	n, err := p.source.Read(buffer)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bytesRead += int64(n)
	now := time.Now()
	needsFinalDraw := p.isVisible && p.bytesRead == p.size
	if !p.isCleared && (now.After(p.nextDraw) || needsFinalDraw) {
		p.nextDraw = now.Add(redrawInterval)
		p.isVisible = true
		percent := 100 * p.bytesRead / max(p.size, 1)
		fmt.Fprintf(p.terminal, "\r\x1b[KUploading %s of %s (%d%%)", humanize.IBytes(uint64(p.bytesRead)), humanize.IBytes(uint64(p.size)), percent)
	}
	return n, err
}

func (p *progressReader) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isCleared = true
	if p.isVisible {
		fmt.Fprint(p.terminal, "\r\x1b[K")
	}
}
