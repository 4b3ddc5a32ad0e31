package kube

import (
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAHostBelongsToTheNamespaceThatHadItFirst(t *testing.T) {
	entrances := []claim{{"shop", "shop.test"}, {"blog", "*.blog.test"}, {"shop", "both.test"}, {"mine", "both.test"}, {"shop", "shared.test"}}
	routes := []claim{{"api", "api.test"}, {"mine", "mine.test"}}
	for host, wantOwner := range map[string]string{
		"free.test": "", "mine.test": "", "both.test": "", "shared.test": "", "blog.test": "",
		"shop.test": "shop", "api.test": "api", "ada.blog.test": "blog", "*.test": "shop",
	} {
		owner, _ := takenHost("mine", []string{"free.test", host}, entrances, routes, []string{"shared.test"})
		stoketest.Equal(t, "the other namespace that has "+host, owner.namespace, wantOwner)
	}
}
