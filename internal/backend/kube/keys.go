package kube

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stokefn/stoke/internal/auth/peer"
)

// KeysSecret holds an installation's keys. Each pod mounts only its role's items.
const KeysSecret = "stoke-keys"

// The items of [KeysSecret].
const (
	TokenItem         = "token"
	ControlItem       = "control"
	ControlPublicItem = "control.pub"
	RouterItem        = "router"
	CollectorItem     = "collector"
)

// NewKeys returns the content of a new [KeysSecret]. The other roles' keys follow
// from the control key, so that it alone is enough to recognize them.
func NewKeys() map[string]string {
	control := peer.NewKey()
	return map[string]string{
		TokenItem:         rand.Text(),
		ControlItem:       string(control),
		ControlPublicItem: control.Public(),
		RouterItem:        string(control.Derive(RouterItem)),
		CollectorItem:     string(control.Derive(CollectorItem)),
	}
}

// ReadKey returns an item from the directory where [KeysSecret] is mounted.
func ReadKey(dir, item string) (string, error) {
	data, err := os.ReadFile(filepath.Join(dir, item))
	key := strings.TrimSpace(string(data))
	if err == nil && key == "" {
		err = fmt.Errorf("%s is empty", item)
	}
	if err != nil {
		return "", fmt.Errorf("--keys-dir must hold the items of the Secret %s, which the chart makes: %w", KeysSecret, err)
	}
	return key, nil
}
