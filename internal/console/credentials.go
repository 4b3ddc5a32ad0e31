package console

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"sync"
	"time"
)

// maxCredentialsPerToken limits how many credentials a store holds for one API token. The limit is per token,
// so that the user of one token cannot evict the credentials of another token.
const maxCredentialsPerToken = 100

// A credential is a sign-in ticket or a browser session. Until it expires, a random secret can be used in place of the API token.
type credential struct {
	token   string
	expires time.Time
}

func (c credential) isValidAt(now time.Time) bool {
	return now.Before(c.expires)
}

type secretHash [sha256.Size]byte

func hashSecret(secret string) secretHash {
	return sha256.Sum256([]byte(secret))
}

// A credentialStore holds credentials, keyed by the hashes of their secrets. The credentials are kept only in
// memory, so they are lost when the server restarts. The zero value is an empty store.
type credentialStore struct {
	mu     sync.Mutex
	byHash map[secretHash]credential
}

// issue creates a credential for an API token, and returns the credential's secret. It also deletes expired credentials.
func (s *credentialStore) issue(token string, lifetime time.Duration) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byHash == nil {
		s.byHash = map[secretHash]credential{}
	}
	now := time.Now()
	maps.DeleteFunc(s.byHash, func(_ secretHash, c credential) bool { return !c.isValidAt(now) })
	s.evictIfFullLocked(token)
	secret := rand.Text()
	s.byHash[hashSecret(secret)] = credential{token: token, expires: now.Add(lifetime)}
	return secret
}

// evictIfFullLocked makes room for a new credential if a token already has maxCredentialsPerToken credentials.
// It deletes the token's credential that expires soonest.
func (s *credentialStore) evictIfFullLocked(token string) {
	var soonest secretHash
	count := 0
	for hash, c := range s.byHash {
		if c.token != token {
			continue
		}
		count++
		if count == 1 || c.expires.Before(s.byHash[soonest].expires) {
			soonest = hash
		}
	}
	if count >= maxCredentialsPerToken {
		delete(s.byHash, soonest)
	}
}

// find returns the credential for a secret, and reports whether the credential exists and has not expired.
func (s *credentialStore) find(secret string) (credential, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.byHash[hashSecret(secret)]
	return found, found.isValidAt(time.Now())
}

// remove deletes and returns the credential for a secret. It reports whether the credential existed and had not expired.
func (s *credentialStore) remove(secret string) (credential, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	hash := hashSecret(secret)
	found := s.byHash[hash]
	delete(s.byHash, hash)
	return found, found.isValidAt(time.Now())
}
