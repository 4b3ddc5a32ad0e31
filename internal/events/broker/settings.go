package broker

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/textfile"
)

// Settings are the connection settings for a broker. They use the same keys as KEDA. Letter case, hyphens and
// underscores in a key are ignored, so bootstrapServers, BOOTSTRAP_SERVERS and bootstrap-servers are the same key.
type Settings map[string]string

// SettingsOf returns the settings in a trigger's metadata.
func SettingsOf(metadata map[string]string) Settings {
	settings := Settings{}
	for key, value := range metadata {
		settings.Set(key, value)
	}
	return settings
}

func normalizeKey(key string) string {
	return strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(key))
}

// Set stores a value. It removes surrounding white space and any byte order mark, which values read from files often have.
func (s Settings) Set(key, value string) {
	s[normalizeKey(key)] = strings.TrimSpace(string(textfile.Decode([]byte(value))))
}

// Get tries the keys in order, and returns the first value that is not empty.
func (s Settings) Get(keys ...string) string {
	for _, key := range keys {
		if value := s[normalizeKey(key)]; value != "" {
			return value
		}
	}
	return ""
}

var (
	// commonKeys are the settings for credentials and TLS, which every driver reads.
	commonKeys = []string{"username", "password", "tls", "ca", "cert", "key", "unsafeSsl"}
	// groupKeys are the settings that name a consumer group. Not every driver reads them.
	groupKeys = []string{"consumer", "consumerGroup", "fissionConsumer"}
)

// AddressKey returns the key that holds the address of a type of broker. It returns "" if the type has no driver.
func AddressKey(queueType string) string {
	driver, found := Lookup(queueType)
	if !found {
		return ""
	}
	return driver.AddressKeys[0]
}

// Address returns the address that the settings give for a type of broker, or "".
func (s Settings) Address(queueType string) string { return s.Get(drivers[queueType].AddressKeys...) }

// KnowsKey reports whether the driver for a type of broker reads a setting.
func KnowsKey(queueType, key string) bool {
	driver, found := Lookup(queueType)
	return found && containsKey(slices.Concat(commonKeys, driver.AddressKeys, driver.OtherKeys), key)
}

// containsKey reports whether keys has key, in any spelling.
func containsKey(keys []string, key string) bool {
	return slices.ContainsFunc(keys, func(candidate string) bool { return normalizeKey(candidate) == normalizeKey(key) })
}

// isEnabled parses a boolean setting. A setting that is absent is false.
func (s Settings) isEnabled(key string) (bool, error) {
	value := s.Get(key)
	switch strings.ToLower(value) {
	case "enable", "enabled", "true":
		return true, nil
	case "disable", "disabled", "false", "":
		return false, nil
	default:
		return false, fmt.Errorf("%s: want enable or disable, not %q", key, value)
	}
}

// TLS returns the TLS configuration that the settings describe, or nil if TLS is off.
// If the tls setting is absent, TLS is on when ca, cert or key is set, or when unsafeSsl is enabled.
func (s Settings) TLS() (*tls.Config, error) {
	useTLS, tlsErr := s.isEnabled("tls")
	skipVerify, skipVerifyErr := s.isEnabled("unsafeSsl")
	if err := errors.Join(tlsErr, skipVerifyErr); err != nil {
		return nil, err
	}
	if s.Get("tls") == "" {
		useTLS = skipVerify || s.Get("ca", "cert", "key") != ""
	}
	if !useTLS {
		return nil, nil
	}

	config := &tls.Config{InsecureSkipVerify: skipVerify}
	if ca := s.Get("ca"); ca != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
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
