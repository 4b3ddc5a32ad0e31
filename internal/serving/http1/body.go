package http1

import (
	"bufio"
	"errors"
	"io"
)

// A body reads a message's body of known length from the connection.
type body struct {
	reader    *bufio.Reader
	remaining int64
}

// Read returns io.EOF together with the last bytes, so that the caller need not read again to find the end.
func (b *body) Read(p []byte) (int, error) {
	if b.remaining == 0 {
		return 0, io.EOF
	}
	n, err := b.reader.Read(p[:min(int64(len(p)), b.remaining)])
	b.remaining -= int64(n)
	if b.remaining == 0 {
		return n, io.EOF
	}
	return n, unexpectedIfEOF(err)
}

// Close does nothing. The owner of the connection decides what becomes of unread bytes.
func (*body) Close() error { return nil }

// unexpectedIfEOF converts the error of a read from a connection on which more was due to arrive.
func unexpectedIfEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
