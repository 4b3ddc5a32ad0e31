package kube

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stokefn/stoke/internal/auth/peer"
)

// KeysSecret is the name of the Secret that holds an installation's keys and its API token.
// Each of Stoke's pods mounts only the items that its role needs.
const KeysSecret = "stoke-keys"

// The names of the items in [KeysSecret].
const (
	TokenItem         = "token"
	ControlItem       = "control"
	ControlPublicItem = "control.pub"
	RouterItem        = "router"
	CollectorItem     = "collector"
)

// NewKeys returns the content of a new [KeysSecret]. The router and collector keys are derived
// from the control key, so the control role needs only its own key to authenticate those roles.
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

// ReadKey reads an item of [KeysSecret] from the directory where the Secret is mounted.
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
