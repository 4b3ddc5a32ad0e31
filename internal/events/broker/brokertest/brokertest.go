// Package brokertest starts message brokers for tests. It publishes and reads messages with each broker's
// client library and not with Stoke's drivers, as a user's other programs would.
package brokertest

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A Broker is a message broker that runs until its test ends.
type Broker interface {
	// Settings returns the settings that a trigger needs to connect to the broker.
	Settings() map[string]string
	// NewTopic creates a topic with a unique name that begins with prefix, and returns the name.
	NewTopic(tb testing.TB, prefix string) string
	// Publish sends messages, and waits until the broker has stored them. It is safe for concurrent use.
	Publish(topic string, messages ...broker.Message) error
	// Take waits until a topic has n messages, and returns the first n.
	Take(tb testing.TB, topic string, n int) []broker.Message
	// Kill stops the broker abruptly.
	Kill()
	// Launch restarts a killed broker with the same address and data.
	Launch()
}

// An Option changes how a broker is started.
type Option int

const (
	// Secure makes the broker require TLS, and a login as [User] with [Password].
	Secure Option = iota
	// Killable declares that the test will kill the broker, so the test cannot use a shared external broker.
	Killable
	// LowOnDisk makes RabbitMQ act as if it were short of disk space, so that it blocks publishers.
	LowOnDisk
)

// The credentials of a [Secure] broker. The password contains characters that must be escaped in a URL.
const (
	User     = "tester"
	Password = "open/sesame@1"
)

const (
	loopback = "127.0.0.1"
	// takeTimeout is how long Take waits for Kafka messages. Only a failing test waits this long.
	takeTimeout = 90 * time.Second
)

// Each runs a parallel subtest with each type of broker.
func Each(t *testing.T, test func(t *testing.T, queueType string, b Broker), options ...Option) {
	t.Parallel()
	for queueType, start := range map[string]func(*testing.T) Broker{
		v1.QueueKafka:    func(t *testing.T) Broker { return StartKafka(t, options...) },
		v1.QueueNATS:     func(t *testing.T) Broker { return StartNATS(t, loopback, options...) },
		v1.QueueRabbitMQ: func(t *testing.T) Broker { return StartRabbitMQ(t, options...) },
	} {
		t.Run(queueType, func(t *testing.T) {
			t.Parallel()
			test(t, queueType, start(t))
		})
	}
}

// Texts returns a message for each body.
func Texts(bodies ...string) (messages []broker.Message) {
	for _, body := range bodies {
		messages = append(messages, broker.Message{Body: []byte(body)})
	}
	return messages
}

func uniqueName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// An identity is a self-signed certificate and its private key.
type identity struct {
	certFile, keyFile string
	// settings are the TLS and login settings that a client of a Secure broker needs.
	settings       map[string]string
	server, client *tls.Config
}

func newIdentity(tb testing.TB, host string) identity {
	pair := stoketest.NewKeyPair(tb, host, host)
	certificate, err := os.ReadFile(pair.Certificate)
	stoketest.Must(tb, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return identity{
		certFile: pair.Certificate,
		keyFile:  pair.Key,
		settings: map[string]string{"tls": "enable", "ca": string(certificate), "username": User, "password": Password},
		server:   pair.ServerConfig(tb),
		client:   &tls.Config{RootCAs: roots, ServerName: host},
	}
}
