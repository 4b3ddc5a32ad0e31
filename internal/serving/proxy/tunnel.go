package proxy

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/stokefn/stoke/internal/failure"
)

// tunnel completes a WebSocket upgrade, and then copies bytes between the client and the instance in both directions.
// It ends when either side closes its connection, or when no byte has passed in either direction for the function's idle timeout.
func (x *exchange) tunnel(instance *conn, resp *http.Response) error {
	if !isWebSocketUpgrade(x.r) || x.upload != nil {
		return errUnaskedUpgrade()
	}
	client, buffered, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return failure.BadRequest.New("this connection cannot be upgraded").WithDetail(err.Error())
	}
	defer client.Close()
	_ = client.SetDeadline(x.deadline())
	if err := x.writeUpgradeResponse(buffered.Writer, resp); err != nil {
		return err
	}

	pipe := func(to net.Conn, from io.Reader) {
		buffer := buffers.Get().(*[bufferSize]byte)
		defer buffers.Put(buffer)
		for {
			// Traffic in either direction extends the deadlines of both connections.
			deadline := x.deadline()
			_ = client.SetDeadline(deadline)
			_ = instance.SetDeadline(deadline)
			n, readErr := from.Read(buffer[:])
			_, writeErr := to.Write(buffer[:n])
			if readErr != nil || writeErr != nil {
				return
			}
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		pipe(instance, buffered)
		instance.closeWrite()
	})
	pipe(client, instance.reader)
	_ = client.Close()
	instance.close()
	wg.Wait()
	return nil
}

// writeUpgradeResponse sends the client a 101 Switching Protocols response, with the headers of the instance's response.
func (x *exchange) writeUpgradeResponse(client *bufio.Writer, resp *http.Response) error {
	x.copyResponseHeaders(resp.Header)
	header := x.w.Header()
	header["Connection"] = []string{"Upgrade"}
	header["Upgrade"] = resp.Header["Upgrade"]
	_, _ = client.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = header.Write(client)
	_, _ = client.WriteString("\r\n")
	return client.Flush() // Flush also returns the error of any earlier write
}
