package cli

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

const redrawInterval = 100 * time.Millisecond

// A progress is a reader that shows on a terminal how much has been read. It
// shows nothing for an upload that is over at once.
type progress struct {
	from     io.Reader
	terminal io.Writer
	size     int64

	mu      sync.Mutex // the HTTP transport may still be reading when clear is called
	read    int64
	drawAt  time.Time
	visible bool
	cleared bool
}

func newProgress(terminal io.Writer, from io.Reader, size int64) *progress {
	return &progress{from: from, terminal: terminal, size: size, drawAt: time.Now().Add(redrawInterval)}
}

func (p *progress) Read(buffer []byte) (int, error) {
	n, err := p.from.Read(buffer)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.read += int64(n)
	if now := time.Now(); !p.cleared && (now.After(p.drawAt) || (p.visible && p.read == p.size)) {
		p.drawAt, p.visible = now.Add(redrawInterval), true
		fmt.Fprintf(p.terminal, "\r\x1b[KUploading %s of %s (%d%%)", humanize.IBytes(uint64(p.read)), humanize.IBytes(uint64(p.size)), 100*p.read/max(p.size, 1))
	}
	return n, err
}

func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cleared = true; p.visible {
		fmt.Fprint(p.terminal, "\r\x1b[K")
	}
}
