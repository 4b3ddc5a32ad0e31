package console

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"sync"
	"time"
)

// passesPerToken is a bound for each token, so that none can crowd out another's.
const passesPerToken = 100

// A pass is a secret that stands for a token, for a time: a ticket or a session.
type pass struct {
	token   string
	expires time.Time
}

// passes are kept in memory alone, by their hashes.
type passes struct {
	mu     sync.Mutex
	byHash map[[sha256.Size]byte]pass
}

// issue returns a new pass's secret. If its token has too many, the one that would expire first goes.
func (p *passes) issue(token string, life time.Duration) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byHash == nil {
		p.byHash = map[[sha256.Size]byte]pass{}
	}
	now := time.Now()
	maps.DeleteFunc(p.byHash, func(_ [sha256.Size]byte, each pass) bool { return !now.Before(each.expires) })
	var first [sha256.Size]byte
	held := 0
	for hash, each := range p.byHash {
		if each.token != token {
			continue
		}
		if held++; held == 1 || each.expires.Before(p.byHash[first].expires) {
			first = hash
		}
	}
	if held >= passesPerToken {
		delete(p.byHash, first)
	}
	secret := rand.Text()
	p.byHash[sha256.Sum256([]byte(secret))] = pass{token, now.Add(life)}
	return secret
}

func (p *passes) find(secret string) (pass, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	found := p.byHash[sha256.Sum256([]byte(secret))]
	return found, time.Now().Before(found.expires)
}

// take finds a pass and ends it.
func (p *passes) take(secret string) (pass, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	hash := sha256.Sum256([]byte(secret))
	found := p.byHash[hash]
	delete(p.byHash, hash)
	return found, time.Now().Before(found.expires)
}
