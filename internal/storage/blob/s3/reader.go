package s3

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
)

// blockSize is how much ReadAt fetches at once.
const blockSize = 1 << 20

// A getter requests the bytes of an object in [from, to).
type getter func(ctx context.Context, from, to int64) (io.ReadCloser, error)

// A reader reads an object as if it were a file. A [minio.Object] does not: it
// makes a request for each ReadAt, of which a zip file's directory takes one
// for every 4 KiB, and a ReadAt that reaches the end makes Read return io.EOF.
type reader struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	size   int64
	get    getter

	mu sync.Mutex
	// stream is the one response that Read consumes.
	stream io.ReadCloser
	// block is what ReadAt last fetched, from blockStart.
	block      []byte
	blockStart int64
}

func newReader(ctx context.Context, size int64, get getter) *reader {
	ctx, cancel := context.WithCancelCause(ctx)
	return &reader{ctx: ctx, cancel: cancel, size: size, get: get}
}

func (r *reader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	if r.stream == nil {
		stream, err := r.get(r.ctx, 0, r.size)
		if err != nil {
			return 0, err
		}
		r.stream = stream
	}
	return r.stream.Read(p)
}

func (r *reader) ReadAt(p []byte, offset int64) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	if offset < 0 {
		return 0, errors.New("negative offset")
	}
	for n < len(p) {
		at := offset + int64(n)
		if at >= r.size {
			return n, io.EOF
		}
		if err := r.fetchLocked(at - at%blockSize); err != nil {
			return n, err
		}
		n += copy(p[n:], r.block[at-r.blockStart:])
	}
	return n, nil
}

func (r *reader) fetchLocked(start int64) error {
	if r.block != nil && r.blockStart == start {
		return nil
	}
	end := min(start+blockSize, r.size)
	body, err := r.get(r.ctx, start, end)
	if err != nil {
		return err
	}
	defer body.Close()
	block := make([]byte, end-start)
	if _, err := io.ReadFull(body, block); err == io.EOF {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	r.block, r.blockStart = block, start
	return nil
}

func (r *reader) Close() error {
	// Cancelling comes first, to interrupt a read that holds the mutex.
	r.cancel(fs.ErrClosed)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stream == nil {
		return nil
	}
	return r.stream.Close()
}
