package firewall

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// These constants limit how much the server copies from a sandbox for one call.
// The kernel has the same limits as maxDatagramBytes and maxVectors.
const (
	maxDatagramBytes    = 1 << 16
	maxVectors          = 1024
	maxControlBytes     = 4 << 10
	maxDatagramsPerCall = 64
)

// messageHeader is the kernel's struct msghdr on a 64-bit machine.
type messageHeader struct {
	Name                   uint64
	NameLength, _          uint32
	Vectors, VectorCount   uint64
	Control, ControlLength uint64
	_                      uint64
}

// sendmmsg(2) takes an array of struct mmsghdr. Each element is a struct msghdr,
// followed by a field in which the call stores the number of bytes that it sent.
const (
	mmsghdrSize             = 64
	mmsghdrSentLengthOffset = 56
)

// vector is the kernel's struct iovec.
type vector struct{ Base, Length uint64 }

// A datagram is a message that has been copied from the sandbox, and that the rules allow.
type datagram struct {
	// to is the destination. If it is nil, the datagram goes to the address that its socket is connected to.
	to            unix.Sockaddr
	data, control []byte
}

// planSend returns the action for sendto(2), sendmsg(2) or sendmmsg(2) on an IPv4 or IPv6 datagram socket.
func (h *handler) planSend(call *pendingCall, sock *socket) (action, error) {
	switch call.Number {
	case unix.SYS_SENDTO:
		return h.planSendto(call, sock)
	case unix.SYS_SENDMSG:
		return h.planSendmsg(call, sock)
	default:
		return h.planSendmmsg(call, sock)
	}
}

// planSendto returns the action for sendto(fd, buffer, length, flags, address, addressLength).
func (h *handler) planSendto(call *pendingCall, sock *socket) (action, error) {
	buffer := vector{Base: call.Arguments[1], Length: call.Arguments[2]}
	flags := call.Arguments[3]
	header := messageHeader{Name: call.Arguments[4], NameLength: uint32(call.Arguments[5])}
	message, err := h.readDatagram(call, sock, header, []vector{buffer})
	if err != nil {
		return nil, err
	}
	return func() (int, error) { return message.send(call, sock, flags) }, nil
}

// planSendmsg returns the action for sendmsg(fd, header, flags).
func (h *handler) planSendmsg(call *pendingCall, sock *socket) (action, error) {
	flags := call.Arguments[2]
	message, err := h.readMessage(call, sock, call.Arguments[1])
	if err != nil {
		return nil, err
	}
	return func() (int, error) { return message.send(call, sock, flags) }, nil
}

// planSendmmsg returns the action for sendmmsg(fd, headers, count, flags).
//
// As in the kernel, the call fails only if its first message fails. If a later message fails, the call returns
// the number of messages before that message. The caller gets the error when it sends the failed message again.
func (h *handler) planSendmmsg(call *pendingCall, sock *socket) (action, error) {
	headersAddress := call.Arguments[1]
	count := uint64(uint32(call.Arguments[2]))
	flags := call.Arguments[3]

	var messages []datagram
	for i := range min(count, maxDatagramsPerCall) {
		message, err := h.readMessage(call, sock, headersAddress+i*mmsghdrSize)
		if err != nil && i == 0 {
			return nil, err
		}
		if err != nil {
			break
		}
		messages = append(messages, message)
	}

	return func() (int, error) { //nolint:nilerr // Only the first message's error fails the call.
		for i, message := range messages {
			sentLength, err := message.send(call, sock, flags)
			if err == nil {
				lengthAddress := int64(headersAddress) + int64(i*mmsghdrSize+mmsghdrSentLengthOffset)
				_, err = call.memory.WriteAt(binary.NativeEndian.AppendUint32(nil, uint32(sentLength)), lengthAddress)
			}
			if err != nil && i == 0 {
				return 0, err
			}
			if err != nil {
				return i, nil //nolint:nilerr // Only the first message's error fails the call.
			}
		}
		return len(messages), nil
	}, nil
}

// readMessage reads a struct msghdr from the sandbox's memory, and returns the datagram that it describes.
func (h *handler) readMessage(call *pendingCall, sock *socket, headerAddress uint64) (datagram, error) {
	var header messageHeader
	if err := call.readStruct(headerAddress, &header); err != nil {
		return datagram{}, err
	}
	if header.VectorCount > maxVectors || header.ControlLength > maxControlBytes {
		return datagram{}, unix.EMSGSIZE
	}
	vectors := make([]vector, header.VectorCount)
	if err := call.readStruct(header.Vectors, vectors); err != nil {
		return datagram{}, err
	}
	return h.readDatagram(call, sock, header, vectors)
}

// readDatagram checks a datagram's destination against the rules, and copies its data from the sandbox's memory.
func (h *handler) readDatagram(call *pendingCall, sock *socket, header messageHeader, vectors []vector) (datagram, error) {
	var message datagram
	if header.Name != 0 && header.NameLength != 0 {
		requested, err := call.readAddress(header.Name, uint64(header.NameLength))
		if err != nil {
			return datagram{}, err
		}
		message.to, err = h.checkDestination(sock, requested)
		if err != nil {
			return datagram{}, err
		}
	}
	for _, buffer := range vectors {
		if buffer.Length > uint64(maxDatagramBytes-len(message.data)) {
			return datagram{}, unix.EMSGSIZE
		}
		part, err := call.readMemory(buffer.Base, buffer.Length)
		if err != nil {
			return datagram{}, err
		}
		message.data = append(message.data, part...)
	}
	control, err := call.readMemory(header.Control, header.ControlLength)
	if err != nil {
		return datagram{}, err
	}
	message.control = control
	return message, nil
}

// send sends the datagram without blocking, and returns the number of bytes sent.
// flags are the flags of the sandbox's call. Only MSG_MORE and MSG_DONTWAIT have any effect.
func (d datagram) send(call *pendingCall, sock *socket, flags uint64) (n int, err error) {
	if flags&unix.MSG_DONTWAIT != 0 {
		sock.isBlocking = false
	}
	sendFlags := int(flags&unix.MSG_MORE) | unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	sendmsg := func() error {
		n, err = unix.SendmsgN(sock.fd, d.data, d.control, d.to, sendFlags)
		return err
	}
	if len(d.control) > 0 {
		// Only root may send some control messages, so the kernel must check them against the sandbox's user.
		err = call.runAsCaller(sendmsg)
	} else {
		err = sendmsg()
	}
	return n, err
}
