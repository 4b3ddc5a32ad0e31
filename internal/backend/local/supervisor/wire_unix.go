//go:build unix

package supervisor

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// On the socket between the server and the supervisor process, a message is a four-byte length followed by
// that many bytes of JSON. File descriptors are sent with the length, so they arrive with the right message.

// sendMessage writes one message, and passes files along with it.
func sendMessage(conn *net.UnixConn, message any, files []*os.File) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	length := binary.BigEndian.AppendUint32(nil, uint32(len(body)))
	if len(files) == 0 {
		// With one write, the receiver is woken only once.
		_, err = conn.Write(append(length, body...))
		return err
	}
	if err := sendWithFiles(conn, length, files); err != nil {
		return err
	}
	_, err = conn.Write(body)
	return err
}

// sendWithFiles writes data, and passes the descriptors of files along with it.
func sendWithFiles(conn *net.UnixConn, data []byte, files []*os.File) error {
	if _, _, err := conn.WriteMsgUnix(data, encodeRights(files), nil); err != nil {
		return err
	}
	return nil
}

// encodeRights returns the SCM_RIGHTS control message that passes files, or nil if there are no files.
func encodeRights(files []*os.File) []byte {
	if len(files) == 0 {
		return nil
	}
	fds := make([]int, len(files))
	for i, file := range files {
		fds[i] = int(file.Fd())
	}
	return syscall.UnixRights(fds...)
}

// decodeRights returns the descriptors that a received control message passes, if there are any.
func decodeRights(control []byte) ([]int, error) {
	if messages, err := syscall.ParseSocketControlMessage(control); err == nil && len(messages) > 0 {
		return syscall.ParseUnixRights(&messages[0])
	}
	return nil, nil
}

// receiveMessage reads one message into the value that message points to. It returns the descriptors that came with it.
func receiveMessage(conn *net.UnixConn, message any) (fds []int, err error) {
	const (
		maxDescriptors = 8
		descriptorSize = 4
	)
	var length [4]byte
	control := make([]byte, syscall.CmsgSpace(maxDescriptors*descriptorSize))
	n, controlLength, _, _, err := conn.ReadMsgUnix(length[:], control)
	if err != nil {
		return nil, err
	}
	fds, err = decodeRights(control[:controlLength])
	if err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(conn, length[n:]); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(length[:]))
	if _, err := io.ReadFull(conn, body); err != nil {
		return nil, err
	}
	return fds, json.Unmarshal(body, message)
}

// socketPair returns a connected pair of Unix sockets: a connection for this process, and a file to pass to another process.
func socketPair() (*net.UnixConn, *os.File, error) {
	// ForkLock keeps a concurrent fork from inheriting the descriptors before they are marked close-on-exec.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	remote := os.NewFile(uintptr(fds[1]), processName)
	local, err := connFromDescriptor(fds[0])
	if err != nil {
		return nil, nil, errors.Join(err, remote.Close())
	}
	return local, remote, nil
}

// connFromDescriptor returns a connection on a duplicate of a Unix socket's descriptor, and closes the original.
func connFromDescriptor(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), processName)
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}
