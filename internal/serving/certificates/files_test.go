package certificates

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

func readPair(t *testing.T, pair stoketest.KeyPair) (chain, key string) {
	chainBytes, err := os.ReadFile(pair.Certificate)
	stoketest.Must(t, err)
	keyBytes, err := os.ReadFile(pair.Key)
	stoketest.Must(t, err)
	return string(chainBytes), string(keyBytes)
}

func TestAMistakeInACertificatesFilesIsNamed(t *testing.T) {
	chain, key := readPair(t, stoketest.NewKeyPair(t, "own"))
	issuer, _ := readPair(t, stoketest.NewKeyPair(t, "issuer"))
	for want, files := range map[string][2]string{
		"<nil>":             {"\ufeff" + strings.ReplaceAll(chain+issuer, "\n", "\r\n"), key},
		"cut short":         {chain + issuer[:100], key},
		"first certificate": {issuer + chain, key},
		"passphrase":        {chain, strings.ReplaceAll(key[:40], "PRIVATE", "ENCRYPTED PRIVATE")},
	} {
		_, err := LoadFile(stoketest.File(t, "chain", files[0]), stoketest.File(t, "key", files[1]), stoketest.DiscardLogger)
		stoketest.Contains(t, fmt.Sprint(err), want)
	}
}

func TestARoutesStateFollowsItsCertificatesFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pair := stoketest.NewKeyPair(t, "first", "a.test")
		file, err := LoadFile(pair.Certificate, pair.Key, stoketest.DiscardLogger)
		stoketest.Must(t, err)
		set := &Set{Files: []*File{file}}
		stateAfter := func(pause time.Duration) string {
			time.Sleep(pause)
			return fmt.Sprint(set.stateOf(&v1.HTTPTrigger{Spec: v1.HTTPTriggerSpec{Host: "a.test:8443"}}))
		}
		stoketest.Contains(t, stateAfter(0), "True Ready", "from first")
		stoketest.Must(t, os.WriteFile(pair.Key, []byte("half written"), 0o600))
		stoketest.Contains(t, stateAfter(rereadInterval), "True RenewalFailed", "from first", "PEM")
		stoketest.Contains(t, stateAfter(time.Hour), "False NoCertificate", "expired")
		pair.Generate(t, "second", "a.test")
		stoketest.Contains(t, stateAfter(rereadInterval), "True Ready", "from second")
	})
}
