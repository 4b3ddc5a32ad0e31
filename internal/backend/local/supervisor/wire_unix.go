//go:build unix

package supervisor

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"os"
	"syscall"
)

// A message on the wire is its length and its JSON. Descriptors travel with
// the length, so that they reach the reader with the message they belong to.

func send(conn *net.UnixConn, message any, files []*os.File) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if _, _, err := conn.WriteMsgUnix(binary.BigEndian.AppendUint32(nil, uint32(len(body))), rights(files), nil); err != nil {
		return err
	}
	_, err = conn.Write(body)
	return err
}

func rights(files []*os.File) []byte {
	if len(files) == 0 {
		return nil
	}
	fds := make([]int, len(files))
	for i, f := range files {
		fds[i] = int(f.Fd())
	}
	return syscall.UnixRights(fds...)
}

func receive(conn *net.UnixConn, message any) (fds []int, err error) {
	var length [4]byte
	rights := make([]byte, syscall.CmsgSpace(4*8))
	n, rightsLen, _, _, err := conn.ReadMsgUnix(length[:], rights)
	if err != nil {
		return nil, err
	}
	if control, err := syscall.ParseSocketControlMessage(rights[:rightsLen]); err == nil && len(control) > 0 {
		if fds, err = syscall.ParseUnixRights(&control[0]); err != nil {
			return nil, err
		}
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

// connFrom takes over one end of a socket pair.
func connFrom(fd int) (*net.UnixConn, error) {
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	conn, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}
