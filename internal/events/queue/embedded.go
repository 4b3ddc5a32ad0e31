package queue

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/stokefn/stoke/internal/storage/datadir"
)

// embed starts a server that opens no port, so that only this process can reach it.
// Once a write has failed it takes no more, and sets broken.
func embed(dir string, log *slog.Logger, broken *atomic.Bool) (conn *nats.Conn, stop func(), err error) {
	// It would leave out a stream that it lacks the room to recover.
	if err := cmp.Or(os.MkdirAll(dir, 0o700), datadir.CheckFreeSpace(dir)); err != nil {
		return nil, nil, err
	}
	s, err := server.NewServer(&server.Options{
		ServerName: "stoke", DontListen: true, NoSigs: true, JetStream: true, StoreDir: dir,
		SyncAlways: true,    // the default acknowledges a write before it has reached the disk
		MaxPending: 1 << 30, // readers take one record at a time, so they bound this themselves
	})
	if err != nil {
		return nil, nil, err
	}
	logger := &serverLog{log: log.With("part", "queue"), broken: broken}
	s.SetLogger(logger, false, false)
	s.Start()
	shutDown := func() {
		s.Shutdown()
		s.WaitForShutdown()
	}
	if err = logger.failure(); err == nil && !s.ReadyForConnections(time.Minute) {
		err = errors.New("it did not start within a minute")
	}
	if err == nil {
		conn, err = nats.Connect("", nats.InProcessServer(s), nats.MaxReconnects(-1))
	}
	if err != nil {
		shutDown()
		return nil, nil, fmt.Errorf("%s: %w", dir, err)
	}
	return conn, func() {
		conn.Close()
		shutDown()
	}, nil
}

// A serverLog passes on the server's warnings and errors.
type serverLog struct {
	log    *slog.Logger
	broken *atomic.Bool

	mu    sync.Mutex
	fatal error
}

func (l *serverLog) Tracef(string, ...any)            {}
func (l *serverLog) Debugf(string, ...any)            {}
func (l *serverLog) Noticef(string, ...any)           {}
func (l *serverLog) Warnf(format string, args ...any) { l.log.Warn(fmt.Sprintf(format, args...)) }

func (l *serverLog) Errorf(format string, args ...any) {
	l.log.Error(fmt.Sprintf(format, args...))
	if strings.Contains(format, "write error") || strings.Contains(format, "will be DISABLED") { // it tells of these in no other way
		l.broken.Store(true)
	}
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fatal = fmt.Errorf(format, args...)
}

func (l *serverLog) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fatal
}
