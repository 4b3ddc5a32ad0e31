package listener

import (
	"io"
	"time"
)

// These are from RFC 9113.
const (
	prefaceSize     = 24
	frameHeaderSize = 9

	headersFrame      = 0x1
	continuationFrame = 0x9
	endHeadersFlag    = 0x4
)

const (
	// maxHTTP2HeadBytes is the size beyond which net/http gives up on a head, and may close the connection.
	// It is over MaxHeadBytes, so that a head that is a little too large gets a response that names the limit.
	maxHTTP2HeadBytes = MaxHeadBytes * 3 / 2
	// maxUnfinishedHeadMemory is the most that net/http holds for a head of that size.
	maxUnfinishedHeadMemory = 2 * maxHTTP2HeadBytes
)

// An http2Session is an HTTP/2 connection that net/http serves. It applies the limits to a head while the head is still arriving,
// for which net/http has no timeout and no shared limit. To see where heads begin and end, it follows the headers of the frames.
type http2Session struct {
	session
	// skip is how many bytes are left of the connection's preface, or of the current frame's payload.
	skip int
	// frameHeader holds as much of the next frame's header as has arrived.
	frameHeader []byte

	// headBytes is the size of the frames of an unfinished head, or 0. decodedBytes is the size of those that have arrived whole.
	headBytes, decodedBytes int
	// isLastFrameOfHead is set if the current frame finishes the head.
	isLastFrameOfHead bool
	memory            reservation
}

func newHTTP2Session(client session) *http2Session {
	return &http2Session{session: client, skip: prefaceSize, memory: reservation{conn: client.tcp}}
}

func (c *http2Session) Read(p []byte) (int, error) {
	// One compressed byte can become a whole field. A head of a single frame needs no reservation, because it is decoded only when it has ended.
	if !c.memory.resize(int64(min(c.decodedBytes*fieldOverhead, maxUnfinishedHeadMemory))) {
		return 0, io.EOF
	}
	n, err := c.session.Read(p)
	for data := p[:n]; len(data) > 0; {
		data = c.follow(data)
	}
	return n, err
}

// follow consumes bytes up to the end of a frame's header or payload, and returns the bytes that are left.
func (c *http2Session) follow(data []byte) []byte {
	var n int
	if c.skip > 0 {
		n = min(c.skip, len(data))
		c.skip -= n
	} else {
		n = min(frameHeaderSize-len(c.frameHeader), len(data))
		c.frameHeader = append(c.frameHeader, data[:n]...)
	}
	if len(c.frameHeader) == frameHeaderSize {
		c.beginFrame(c.frameHeader)
		c.frameHeader = c.frameHeader[:0]
	}
	if c.skip == 0 && c.isLastFrameOfHead {
		c.finishHead()
	}
	if c.skip == 0 {
		c.decodedBytes = c.headBytes
	}
	return data[n:]
}

func (c *http2Session) beginFrame(header []byte) {
	length := int(header[0])<<16 | int(header[1])<<8 | int(header[2])
	frameType := header[3]
	flags := header[4]
	c.skip = length
	if frameType != headersFrame && frameType != continuationFrame {
		return
	}
	if c.headBytes == 0 {
		_ = c.SetReadDeadline(time.Now().Add(headTimeout))
		c.tcp.expectsData.Store(true)
	}
	c.headBytes += frameHeaderSize + length
	c.isLastFrameOfHead = flags&endHeadersFlag != 0
}

func (c *http2Session) finishHead() {
	_ = c.SetReadDeadline(time.Time{})
	c.tcp.expectsData.Store(false)
	c.headBytes = 0
	c.isLastFrameOfHead = false
}
