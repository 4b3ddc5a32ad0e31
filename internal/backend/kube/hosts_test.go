package kube

import (
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAHostBelongsToTheNamespaceThatHadItFirst(t *testing.T) {
	ingressClaims := []hostClaim{
		{"shop", "shop.test"},
		{"blog", "*.blog.test"},
		{"shop", "both.test"},
		{"mine", "both.test"},
		{"shop", "shared.test"},
	}
	routeClaims := []hostClaim{{"api", "api.test"}, {"mine", "mine.test"}}
	wantOwners := map[string]string{
		"free.test":     "",
		"mine.test":     "",
		"both.test":     "",
		"shared.test":   "",
		"blog.test":     "",
		"shop.test":     "shop",
		"api.test":      "api",
		"ada.blog.test": "blog",
		"*.test":        "shop",
	}
	for host, wantOwner := range wantOwners {
		conflict, _ := findConflict("mine", []string{"free.test", host}, ingressClaims, routeClaims, []string{"shared.test"})
		stoketest.Equal(t, "the other namespace that has "+host, conflict.namespace, wantOwner)
	}
}
