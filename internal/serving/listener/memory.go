package listener

import (
	"net/http"

	"github.com/stokefn/stoke/internal/failure"
)

// These limit the size of one request's head, and the number of its header fields.
const (
	MaxHeadBytes  = 64 << 10
	MaxHeadFields = 500
)

const (
	// maxHeadMemory limits the memory of all unfinished heads and all large heads together, in bytes.
	maxHeadMemory = 32 << 20
	// freeHeadMemory is how many bytes a complete head may use without a reservation.
	// The limit on connections bounds the total of this memory. Every head on the fast path is this small.
	freeHeadMemory = 16 << 10
	// fieldOverhead is roughly how many bytes net/http allocates for a header field, in addition to the field's text.
	fieldOverhead = 128
)

var errHeadTooLarge = failure.HeadersTooLarge.New(
	"the request's URL and headers are too large; the limits are %d KiB and %d header fields", MaxHeadBytes>>10, MaxHeadFields)

// A reservation is the part of maxHeadMemory that one head uses. Closing the connection releases it.
type reservation struct {
	conn  *conn
	bytes int64
}

// resize sets the size of the reservation. While the total is over the limit, it closes other waiting connections that have reservations.
// If that is not enough, it releases the reservation and reports false.
func (r *reservation) resize(bytes int64) bool {
	// Most heads need no reservation. This check keeps their requests from writing to the counter that all connections share.
	if bytes == r.bytes {
		return true
	}
	hasGrown := bytes > r.bytes
	r.conn.addHeadMemory(bytes - r.bytes)
	r.bytes = bytes

	limiter := r.conn.limiter
	for hasGrown && limiter.headMemory.Load() > maxHeadMemory {
		victim := limiter.findLongestWaiting(func(other *conn) bool { return other != r.conn && other.headMemory.Load() > 0 })
		if victim == nil {
			r.release()
			return false
		}
		_ = victim.Close()
	}
	return true
}

func (r *reservation) release() { r.resize(0) }

// admitHead reserves the memory of a complete head. It returns a failure if the head is too large, or if no memory is left.
func (r *reservation) admitHead(request *http.Request) *failure.Error {
	size := len(request.RequestURI) + len(request.Host)
	fields := 0
	for name, values := range request.Header {
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
			fields++
		}
	}
	if size > MaxHeadBytes || fields > MaxHeadFields {
		return errHeadTooLarge
	}
	memory := int64(size + fields*fieldOverhead)
	if !r.resize(max(memory-freeHeadMemory, 0)) {
		return failure.Overloaded.New("the server holds too many requests with large headers")
	}
	return nil
}
