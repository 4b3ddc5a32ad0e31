package dispatch

import (
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/stokefn/stoke/internal/failure"
)

// tunnel completes a WebSocket upgrade, and copies bytes both ways until one
// side closes or both fall silent.
func (x *exchange) tunnel(instance *conn, resp *http.Response) error {
	if !wantsWebSocket(x.r) || x.upload != nil {
		return failure.InstanceDied.New("the function switched protocols unasked")
	}
	client, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return failure.BadRequest.New("this connection cannot be upgraded").Because(err.Error())
	}
	defer client.Close()

	x.copyResponseHeaders(resp.Header)
	h := x.w.Header()
	h["Connection"], h["Upgrade"] = []string{"Upgrade"}, resp.Header["Upgrade"]
	_ = client.SetDeadline(x.deadline())
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = h.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	if err := buffered.Flush(); err != nil {
		return err
	}

	pipe := func(to net.Conn, from io.Reader) {
		buffer := buffers.Get().(*[bufferSize]byte)
		defer buffers.Put(buffer)
		for {
			deadline := x.deadline()
			_, _ = client.SetDeadline(deadline), instance.SetDeadline(deadline)
			n, err := from.Read(buffer[:])
			if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		pipe(instance, buffered)
		instance.closeWrite()
	})
	pipe(client, instance.in)
	_, _ = client.Close(), instance.Close()
	wg.Wait()
	return nil
}
