// Package token makes, keeps and recognizes bearer tokens. Only their hashes are kept.
// A token is 128 random bits, so a plain hash is as good as a slow one.
package token

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	v1 "github.com/stokefn/stoke/api/v1"
)

// A Grant is a token without its secret, and the hash by which that is recognized.
type Grant struct {
	v1.Token
	Hash string `json:"sha256"`
}

func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// A Set recognizes tokens. It takes no lock, and is empty at first.
type Set struct {
	byHash atomic.Pointer[map[string]v1.Token]
}

// Replace makes the set that of some grants.
func (s *Set) Replace(grants []Grant) {
	byHash := make(map[string]v1.Token, len(grants))
	for _, g := range grants {
		byHash[g.Hash] = g.Token
	}
	s.byHash.Store(&byHash)
}

// Identify returns the token that a request bears, or says why it has none.
func (s *Set) Identify(r *http.Request) (v1.Token, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if byHash := s.byHash.Load(); byHash != nil && strings.EqualFold(scheme, "Bearer") {
		if t, ok := (*byHash)[hash(strings.TrimSpace(secret))]; ok && !t.Expires.IsZero() && time.Now().After(t.Expires) {
			return v1.Token{}, errors.New("the token expired at " + t.Expires.UTC().Format(time.RFC3339))
		} else if ok {
			return t, nil
		}
	}
	return v1.Token{}, errors.New("the token is missing or wrong")
}

// Reaches reports whether a token is for a namespace.
func Reaches(t v1.Token, namespace string) bool { return t.Namespace == "" || t.Namespace == namespace }

// Unlimited reports whether a token has no limit, and so can gain nothing by making another.
func Unlimited(t v1.Token) bool {
	return t.Namespace == "" && t.Access == v1.AccessFull && t.Expires.IsZero()
}
