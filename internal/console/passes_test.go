package console

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAPassExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p passes
		secret := p.issue("token", time.Minute)
		time.Sleep(time.Minute - time.Second)
		if found, ok := p.find(secret); !ok || found.token != "token" {
			t.Errorf("before its end, it is %v, %v", found, ok)
		}
		time.Sleep(time.Second)
		_, found := p.find(secret)
		if _, taken := p.take(secret); found || taken {
			t.Error("it outlived its life")
		}
	})
}

func TestATokenCrowdsOutOnlyItsOwnPasses(t *testing.T) {
	var p passes
	others, first := p.issue("other", time.Minute), p.issue("greedy", time.Hour)
	for range passesPerToken {
		p.issue("greedy", 2*time.Hour)
	}
	if _, ok := p.find(first); ok || len(p.byHash) != passesPerToken+1 {
		t.Errorf("%d are kept, the first among them: %v", len(p.byHash), ok)
	}
	if _, ok := p.find(others); !ok {
		t.Error("another token lost its pass")
	}
}
