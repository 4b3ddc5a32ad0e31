package firewall

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// These bound what is copied for one call. The first two are the kernel's own limits.
const (
	mostDatagramBytes = 1 << 16
	mostVectors       = 1024
	mostControlBytes  = 4 << 10
	mostDatagrams     = 64
)

// messageHeader is the kernel's struct msghdr on a 64-bit machine.
type messageHeader struct {
	Name                   uint64
	NameLength, _          uint32
	Vectors, VectorCount   uint64
	Control, ControlLength uint64
	_                      uint64
}

// A struct mmsghdr is a struct msghdr, and then the number of bytes that were sent.
const sentLengthOffset, multiHeaderSize = 56, 64

// vector is the kernel's struct iovec.
type vector struct{ Base, Length uint64 }

// A datagram is one message that has passed the rules. With no destination it goes where its socket is connected.
type datagram struct {
	to            unix.Sockaddr
	data, control []byte
}

// send plans sendto(2), sendmsg(2) or sendmmsg(2) on an IPv4 or IPv6 datagram socket.
func (g *guard) send(c *call, s *socket) (action, error) {
	arguments := c.Arguments
	switch c.Number {
	case unix.SYS_SENDTO:
		d, err := g.readDatagram(c, s, messageHeader{Name: arguments[4], NameLength: uint32(arguments[5])}, []vector{{arguments[1], arguments[2]}})
		return func() (int, error) { return d.send(c, s, arguments[3]) }, err
	case unix.SYS_SENDMSG:
		d, err := g.readMessage(c, s, arguments[1])
		return func() (int, error) { return d.send(c, s, arguments[2]) }, err
	}
	return g.sendMany(c, s)
}

// sendMany plans sendmmsg(2), which fails only if it cannot send its first message.
func (g *guard) sendMany(c *call, s *socket) (action, error) {
	headers, count, flags := c.Arguments[1], uint64(uint32(c.Arguments[2])), c.Arguments[3]
	var datagrams []datagram
	for i := range min(count, mostDatagrams) {
		d, err := g.readMessage(c, s, headers+i*multiHeaderSize)
		if err != nil && i == 0 {
			return nil, err
		} else if err != nil {
			break
		}
		datagrams = append(datagrams, d)
	}
	return func() (int, error) { //nolint:nilerr // the caller gets a later message's error when it sends that message again
		for i, d := range datagrams {
			n, err := d.send(c, s, flags)
			if err == nil {
				lengthAt := int64(headers) + int64(i*multiHeaderSize+sentLengthOffset)
				_, err = c.memory.WriteAt(binary.NativeEndian.AppendUint32(nil, uint32(n)), lengthAt)
			}
			if err != nil && i == 0 {
				return 0, err
			} else if err != nil {
				return i, nil //nolint:nilerr // as above
			}
		}
		return len(datagrams), nil
	}, nil
}

// readMessage copies the datagram that a struct msghdr describes.
func (g *guard) readMessage(c *call, s *socket, address uint64) (datagram, error) {
	var header messageHeader
	if err := c.readInto(address, &header); err != nil {
		return datagram{}, err
	}
	if header.VectorCount > mostVectors || header.ControlLength > mostControlBytes {
		return datagram{}, unix.EMSGSIZE
	}
	vectors := make([]vector, header.VectorCount)
	if err := c.readInto(header.Vectors, vectors); err != nil {
		return datagram{}, err
	}
	return g.readDatagram(c, s, header, vectors)
}

func (g *guard) readDatagram(c *call, s *socket, header messageHeader, vectors []vector) (d datagram, err error) {
	if header.Name != 0 && header.NameLength != 0 {
		asked, err := c.readAddress(header.Name, uint64(header.NameLength))
		if err != nil {
			return d, err
		}
		if d.to, err = g.destination(s, asked); err != nil {
			return d, err
		}
	}
	for _, v := range vectors {
		if v.Length > uint64(mostDatagramBytes-len(d.data)) {
			return d, unix.EMSGSIZE
		}
		part, err := c.read(v.Base, v.Length)
		if err != nil {
			return d, err
		}
		d.data = append(d.data, part...)
	}
	d.control, err = c.read(header.Control, header.ControlLength)
	return d, err
}

func (d datagram) send(c *call, s *socket, flags uint64) (n int, err error) {
	if flags&unix.MSG_DONTWAIT != 0 {
		s.blocking = false
	}
	send := func() error {
		n, err = unix.SendmsgN(s.fd, d.data, d.control, d.to, int(flags&unix.MSG_MORE)|unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		return err
	}
	if len(d.control) > 0 { // some control messages are only for root
		err = c.asCaller(send)
	} else {
		err = send()
	}
	return n, err
}
