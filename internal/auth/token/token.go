// Package token creates, stores and authenticates the API's bearer tokens. Only the hash of a token is stored.
// A token has 128 random bits, so plain SHA-256 protects it as well as a slow password hash would.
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

// A Grant is the stored form of a token. It has the hash of the token's secret in place of the secret.
type Grant struct {
	v1.Token
	Hash string `json:"sha256"`
}

func hashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// A Set holds the tokens that requests are authenticated against.
// It is safe for concurrent use and takes no lock. The zero Set is empty.
type Set struct {
	byHash atomic.Pointer[map[string]v1.Token]
}

// Replace atomically replaces the contents of the set with grants.
func (s *Set) Replace(grants []Grant) {
	byHash := make(map[string]v1.Token, len(grants))
	for _, grant := range grants {
		byHash[grant.Hash] = grant.Token
	}
	s.byHash.Store(&byHash)
}

var errUnknownToken = errors.New("the token is missing or wrong")

// Identify returns the token that a request's Authorization header carries.
// It returns an error if the token is missing, unknown or expired.
func (s *Set) Identify(r *http.Request) (v1.Token, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	byHash := s.byHash.Load()
	if byHash == nil || !strings.EqualFold(scheme, "Bearer") {
		return v1.Token{}, errUnknownToken
	}
	token, ok := (*byHash)[hashSecret(strings.TrimSpace(secret))]
	if !ok {
		return v1.Token{}, errUnknownToken
	}
	if !token.Expires.IsZero() && time.Now().After(token.Expires) {
		return v1.Token{}, errors.New("the token expired at " + token.Expires.UTC().Format(time.RFC3339))
	}
	return token, nil
}

// CoversNamespace reports whether a token is valid in a namespace. A token that names no namespace is valid in every namespace.
func CoversNamespace(t v1.Token, namespace string) bool {
	return t.Namespace == "" || t.Namespace == namespace
}

// IsUnlimited reports whether a token has full access to every namespace and never expires.
// The holder of such a token cannot gain more rights by creating another token.
func IsUnlimited(t v1.Token) bool {
	return t.Namespace == "" && t.Access == v1.AccessFull && t.Expires.IsZero()
}
