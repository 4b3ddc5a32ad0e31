package link

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"time"

	"github.com/stokefn/stoke/internal/compute/pool"
)

// A remote is the dispatcher's end. It implements [pool.Link].
type remote struct {
	*wire
	finished <-chan struct{}
}

// Dial links a dispatcher to the pool at an address. ctx lasts as long as the
// dispatcher does: closing the link after it has ended gives the loans back.
func Dial(ctx context.Context, address string, config *tls.Config, held []pool.Loan) (pool.Link, error) {
	dialing, cancel := context.WithTimeout(ctx, silence/2)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config}).DialContext(dialing, "tcp", address)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(silence))
	in := bufio.NewReader(conn)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+Path, nil)
	if err == nil {
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocol}}
		err = req.Write(conn)
	}
	if err == nil {
		err = readUpgrade(in, req)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	r := &remote{newWire(conn, in), ctx.Done()}
	r.send(message{Hello: &hello{held}})
	return r, nil
}

func readUpgrade(in *bufio.Reader, req *http.Request) error {
	resp, err := http.ReadResponse(in, req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSwitchingProtocols {
		return errors.New("the pool answered " + resp.Status)
	}
	return nil
}

func (r *remote) Ask(d pool.Demand)         { r.send(message{Ask: &d}) }
func (r *remote) Report(usage []pool.Usage) { r.send(message{Report: usage}) }
func (r *remote) Acknowledge(id uint64)     { r.send(message{Acknowledge: id}) }

func (r *remote) Return(instance string, slots int) {
	r.send(message{Return: &returned{instance, slots}})
}

func (r *remote) Condemn(instance string, why pool.Fault) {
	r.send(message{Condemn: &condemned{instance, why}})
}

// Receive sees that ctx has ended at the next heartbeat.
func (r *remote) Receive(ctx context.Context) ([]pool.Notice, error) {
	for ctx.Err() == nil {
		switch m, err := r.receive(); {
		case err != nil:
			return nil, err
		case m.Loan != nil:
			return []pool.Notice{*m.Loan}, nil
		case m.Recall != nil:
			return []pool.Notice{*m.Recall}, nil
		case m.Ended != nil:
			return []pool.Notice{*m.Ended}, nil
		case m.Busy != nil:
			return []pool.Notice{*m.Busy}, nil
		case m.Grants != nil:
			return []pool.Notice{*m.Grants}, nil
		case m.Refusal != nil:
			return []pool.Notice{*m.Refusal}, nil
		case m.Sync != nil:
			return []pool.Notice{*m.Sync}, nil
		}
	}
	return nil, ctx.Err()
}

func (r *remote) Close() {
	select {
	case <-r.finished:
		r.send(message{Goodbye: true})
	default:
	}
	r.close()
}
