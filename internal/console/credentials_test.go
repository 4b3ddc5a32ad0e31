package console

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestACredentialExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var store credentialStore
		secret := store.issue("token", time.Minute)

		time.Sleep(time.Minute - time.Second)
		if found, ok := store.find(secret); !ok || found.token != "token" {
			t.Errorf("before the credential expired, find returned %v, %v", found, ok)
		}

		time.Sleep(time.Second)
		if _, ok := store.find(secret); ok {
			t.Error("find accepted an expired credential")
		}
		if _, ok := store.remove(secret); ok {
			t.Error("remove accepted an expired credential")
		}
	})
}

func TestATokenEvictsOnlyItsOwnCredentials(t *testing.T) {
	var store credentialStore
	otherSecret := store.issue("other", time.Minute)
	firstSecret := store.issue("busy", time.Hour)
	for range maxCredentialsPerToken {
		store.issue("busy", 2*time.Hour)
	}
	if _, ok := store.find(firstSecret); ok {
		t.Error("the busy token's first credential was not evicted")
	}
	if got, want := len(store.byHash), maxCredentialsPerToken+1; got != want {
		t.Errorf("the store holds %d credentials, want %d", got, want)
	}
	if _, ok := store.find(otherSecret); !ok {
		t.Error("the other token's credential was evicted")
	}
}
