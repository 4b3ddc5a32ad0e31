package s3

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
)

// blockSize is the number of bytes that ReadAt fetches in one request.
const blockSize = 1 << 20

// A rangeGetter requests the bytes of an object in [from, to).
type rangeGetter func(ctx context.Context, from, to int64) (io.ReadCloser, error)

// A reader gives file-like access to an S3 object. It replaces [minio.Object], which has two problems.
// First, minio.Object makes a request for each ReadAt, and reading a zip file's directory calls ReadAt once per 4 KiB.
// Second, after a ReadAt has reached the end of a minio.Object, Read returns io.EOF.
type reader struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	size   int64
	get    rangeGetter

	mu sync.Mutex
	// stream is the response body that every call of Read reads from. The first Read requests it.
	stream io.ReadCloser
	// block caches the bytes that ReadAt last fetched. They start at the offset blockStart in the object.
	block      []byte
	blockStart int64
}

func newReader(ctx context.Context, size int64, get rangeGetter) *reader {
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

// fetchLocked loads the block at the offset start into r.block, unless that block is already cached.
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
	_, err = io.ReadFull(body, block)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	if err != nil {
		return err
	}
	r.block = block
	r.blockStart = start
	return nil
}

func (r *reader) Close() error {
	// Cancel before locking, to interrupt any read that is holding the mutex.
	r.cancel(fs.ErrClosed)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stream == nil {
		return nil
	}
	return r.stream.Close()
}
