package kube

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestAKindIsWatchedInTheBestVersionThatHasIt(t *testing.T) {
	responses := map[string]string{
		"/apis/x.io":    `{"preferredVersion": {"groupVersion": "x.io/v2"}, "versions": [{"groupVersion": "x.io/v1"}, {"groupVersion": "x.io/v2"}]}`,
		"/apis/x.io/v1": `{"resources": [{"name": "olds", "kind": "Old", "namespaced": true}, {"name": "news", "kind": "New", "namespaced": true}]}`,
		"/apis/x.io/v2": `{"resources": [{"name": "news", "kind": "New", "namespaced": true}]}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, responses[r.URL.Path])
	}))
	defer server.Close()
	kubeconfig := "clusters: [{name: c, cluster: {server: '" + server.URL + "'}}]\ncontexts: [{name: c, context: {cluster: c}}]\ncurrent-context: c"
	dir := stoketest.Dir(t, map[string]string{"config": kubeconfig})
	t.Setenv("KUBECONFIG", filepath.Join(dir, "config"))
	cluster, err := Connect("")
	stoketest.Must(t, err)

	source := cluster.WatchSource([]string{"news.x.io", "olds.x.io"})
	for kindName, want := range map[string]string{"Old": "/apis/x.io/v1/namespaces/n/olds", "New": "/apis/x.io/v2/namespaces/n/news"} {
		found, err := source(t.Context(), kindName, "n", "")
		if got, _ := found.(collection); got.path != want {
			t.Errorf("%s is at %q (%v), want %s", kindName, got.path, err, want)
		}
	}
}
