package broker

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
)

// Settings say how to reach a broker, with KEDA's keys. bootstrapServers,
// BOOTSTRAP_SERVERS and bootstrap-servers are the same key.
type Settings map[string]string

// SettingsOf reads a trigger's metadata.
func SettingsOf(metadata map[string]string) Settings {
	s := Settings{}
	for key, value := range metadata {
		s.Set(key, value)
	}
	return s
}

func normal(key string) string {
	return strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(key))
}

// Set takes a value without the space, or the byte order mark, that a file leaves around it.
func (s Settings) Set(key, value string) {
	s[normal(key)] = strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF"))
}

// Get returns the value of the first key that has one.
func (s Settings) Get(keys ...string) string {
	for _, key := range keys {
		if value := s[normal(key)]; value != "" {
			return value
		}
	}
	return ""
}

var (
	commonKeys = []string{"username", "password", "tls", "ca", "cert", "key", "unsafeSsl"}
	// groupKeys name a consumer group, on the types of broker that have them.
	groupKeys = []string{"consumer", "consumerGroup", "fissionConsumer"}
	// keys has, for each type of queue, those that may hold its address and its others.
	keys = map[string]struct{ address, others []string }{
		v1.QueueKafka:    {[]string{"bootstrapServers", "brokerList"}, []string{"consumerGroup", "offsetResetPolicy", "sasl"}},
		v1.QueueNATS:     {[]string{"natsServer"}, []string{"stream", "consumer", "consumerGroup", "fissionConsumer", "token", "creds"}},
		v1.QueueRabbitMQ: {[]string{"host"}, []string{"vhostName"}},
	}
)

// AddressKey returns the key that holds a type of broker's address, or "" for a type that is not known.
func AddressKey(queueType string) string { return append(slices.Clone(keys[queueType].address), "")[0] }

// Address returns that of a type of broker, or "".
func (s Settings) Address(queueType string) string { return s.Get(keys[queueType].address...) }

// Reads reports whether a type of broker has a use for a key.
func Reads(queueType, key string) bool {
	k, known := keys[queueType]
	return known && isAmong(key, slices.Concat(commonKeys, k.address, k.others))
}

func isAmong(key string, some []string) bool {
	return slices.ContainsFunc(some, func(own string) bool { return normal(own) == normal(key) })
}

func (s Settings) toggle(key string) (bool, error) {
	switch value := s.Get(key); strings.ToLower(value) {
	case "enable", "enabled", "true":
		return true, nil
	case "disable", "disabled", "false", "":
		return false, nil
	default:
		return false, fmt.Errorf("%s: want enable or disable, not %q", key, value)
	}
}

// TLS returns the configuration that the settings ask for, or nil. A certificate turns it on, unless tls turns it off.
func (s Settings) TLS() (*tls.Config, error) {
	on, err := s.toggle("tls")
	insecure, insecureErr := s.toggle("unsafeSsl")
	if err = errors.Join(err, insecureErr); err != nil || (!on && (s.Get("tls") != "" || (s.Get("ca", "cert", "key") == "" && !insecure))) {
		return nil, err
	}
	config := &tls.Config{InsecureSkipVerify: insecure}
	if ca := s.Get("ca"); ca != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
			return nil, errors.New("ca holds no PEM certificate")
		}
	}
	if s.Get("cert", "key") != "" {
		pair, err := tls.X509KeyPair([]byte(s.Get("cert")), []byte(s.Get("key")))
		if err != nil {
			return nil, fmt.Errorf("cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
