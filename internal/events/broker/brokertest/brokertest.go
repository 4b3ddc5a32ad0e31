// Package brokertest runs brokers for tests. It writes and reads them with
// their own libraries, as a user's other programs do.
package brokertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/events/broker"
	"github.com/stokefn/stoke/internal/stoketest"
)

// A Broker runs until its test ends.
type Broker interface {
	// Settings are all that it takes to reach it, with KEDA's keys.
	Settings() map[string]string
	// NewTopic makes one whose name begins with a word.
	NewTopic(tb testing.TB, word string) string
	// Publish succeeds once all the messages are stored. Any goroutine may call it.
	Publish(topic string, messages ...broker.Message) error
	// Take waits for a topic's first n messages.
	Take(tb testing.TB, topic string, n int) []broker.Message
	// Kill ends it at once, and Launch starts it again with the same address and data.
	Kill()
	Launch()
}

// An Option changes how a broker is started.
type Option int

const (
	// Secure has a broker want TLS, and [User] and [Password].
	Secure Option = iota
	// Mortal says that the test will kill the broker.
	Mortal
	// Full has RabbitMQ short of disk, so that it blocks those who publish.
	Full
)

// The credentials of a [Secure] broker. The password has what a URL must escape.
const (
	User     = "tester"
	Password = "open/sesame@1"
)

const (
	loopback = "127.0.0.1"
	// patience bounds a wait for messages. It is only reached when a test fails.
	patience = 90 * time.Second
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

func unique(word string) string { return word + "-" + strings.ToLower(rand.Text()[:8]) }

// An identity is a certificate that signs itself, and its key.
type identity struct {
	certFile, keyFile string
	// settings are what a client of a Secure broker needs.
	settings       map[string]string
	server, client *tls.Config
}

func newIdentity(tb testing.TB, host string) identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	stoketest.Must(tb, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: host}, IPAddresses: []net.IP{net.ParseIP(host)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	stoketest.Must(tb, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	stoketest.Must(tb, err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return identity{
		certFile: stoketest.File(tb, "cert.pem", string(certificate)),
		keyFile:  stoketest.File(tb, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))),
		settings: map[string]string{"tls": "enable", "ca": string(certificate), "username": User, "password": Password},
		server:   &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: key}}},
		client:   &tls.Config{RootCAs: roots, ServerName: host},
	}
}
