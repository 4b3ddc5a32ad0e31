package api

import (
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

func callAPI(t *testing.T, stoke *stoketest.Platform, token, method, path, body string) stoketest.Response {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, stoke.API+path, strings.NewReader(body))
	stoketest.Must(t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	return stoke.Do(req)
}

func TestTheAPIRequiresATokenAndFunctionsNeverSeeIt(t *testing.T) {
	stoke := harness.StartNode(t)
	for _, path := range []string{"/apis/fission.io/v1/functions", "/apis/stoke/v1/info", "/apis/stoke/v1/namespaces/default/functions/f/invoke", "/metrics"} {
		for _, token := range []string{"", "wrong", stoke.Token + "x"} {
			callAPI(t, stoke, token, http.MethodGet, path, "").Expect(t, http.StatusUnauthorized, `"reason":"Unauthorized"`)
		}
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		callAPI(t, stoke, "", http.MethodGet, path, "").Expect(t, http.StatusOK, "")
	}

	stoke.Create("f.js", `module.exports = async ({ request }) => [request.headers, process.env];`)
	if seen := stoke.Run("fn", "test", "f"); strings.Contains(seen, stoke.Token) {
		t.Errorf("the function saw %s", seen)
	}
	stoketest.Contains(t, stoke.Run("fn", "test", "f", "-H", "Authorization: Basic own"), `"authorization":"Basic own"`)
}

func TestResourcesFollowKubernetesConventions(t *testing.T) {
	stoke := harness.StartNode(t)
	ctx := t.Context()
	routes := stoke.Client.HTTPTriggers(stoke.Namespace)
	other := stoke.Client.HTTPTriggers(stoke.NewNamespace("another"))
	base := "/apis/fission.io/v1/namespaces/" + stoke.Namespace + "/"
	route := func(name, tier string) *v1.HTTPTrigger {
		return &v1.HTTPTrigger{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"tier": tier}},
			Spec:       v1.HTTPTriggerSpec{Host: stoke.Host, RelativeURL: name, FunctionReference: v1.FunctionReference{Name: "f"}},
		}
	}
	created, err := routes.Create(ctx, route("a", "web"))
	stoketest.Must(t, err)
	if created.UID == "" || created.Generation != 1 || created.Spec.RelativeURL != "/a" || created.Spec.FunctionReference.Type != v1.ReferenceByName {
		t.Errorf("stored as %+v", created)
	}
	_, err = routes.Await(ctx, "a", func(r *v1.HTTPTrigger) bool { return condition.Ready(r).Reason == v1.ReasonFunctionNotFound })
	stoketest.Must(t, err)

	t.Run("errors", func(t *testing.T) {
		errorOf := func(_ *v1.HTTPTrigger, err error) error { return err }
		unclosed := route("b", "web")
		unclosed.Spec.RelativeURL = "/{id"
		for want, err := range map[metav1.StatusReason]error{
			metav1.StatusReasonAlreadyExists: errorOf(routes.Create(ctx, route("a", "web"))),
			metav1.StatusReasonConflict:      errorOf(routes.Replace(ctx, created)),
			metav1.StatusReasonNotFound:      errorOf(other.Get(ctx, "a")),
			metav1.StatusReasonInvalid:       errorOf(routes.Create(ctx, unclosed)),
			metav1.StatusReasonBadRequest:    errorOf(other.Create(ctx, created)),
		} {
			if apierrors.ReasonForError(err) != want {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		callAPI(t, stoke, stoke.Token, http.MethodPost, base+"functions", `{"spec": {"concurrency": "many"}}`).Expect(t, http.StatusBadRequest, "spec.concurrency: must be a whole number")
		callAPI(t, stoke, stoke.Token, http.MethodPost, base+"functionversions", `{}`).Expect(t, http.StatusMethodNotAllowed, "made by Stoke")
		callAPI(t, stoke, stoke.Token, http.MethodGet, base+"widgets", "").Expect(t, http.StatusNotFound, `"kind":"Status"`)
		callAPI(t, stoke, stoke.Token, http.MethodDelete, base+"httptriggers/a", `{"preconditions": {"uid": "other"}}`).Expect(t, http.StatusConflict, "")
	})

	t.Run("fields without effect cause warnings", func(t *testing.T) {
		answer := callAPI(t, stoke, stoke.Token, http.MethodPost, base+"environments",
			`{"metadata": {"name": "e"}, "spec": {"runtime": {"image": "x"}, "PoolSize": 0, "poolsise": 1, "allowAccessToExternalNetwork": true}}`)
		var env v1.Environment
		stoketest.Must(t, json.Unmarshal([]byte(answer.Expect(t, http.StatusCreated, "").Body), &env))
		if warnings := answer.Header["Warning"]; len(warnings) != 2 || *env.Spec.Poolsize != 0 {
			t.Errorf("poolsize is %d, with warnings %q", *env.Spec.Poolsize, warnings)
		}
		stoketest.Contains(t, fmt.Sprint(answer.Header["Warning"]), "spec.poolsise", "spec.allowAccessToExternalNetwork")
	})

	t.Run("list and watch with a selector", func(t *testing.T) {
		web := client.ListOptions{LabelSelector: "tier=web"}
		next, stop := iter.Pull2(routes.Watch(ctx, web))
		defer stop()
		expect := func(want string) {
			t.Helper()
			for {
				event, err, _ := next()
				stoketest.Must(t, err)
				got := fmt.Sprint(event.Type, " ", event.Object.Name)
				if got == want {
					return
				}
				if event.Type != "MODIFIED" {
					t.Fatalf("got %s, want %s", got, want)
				}
			}
		}
		expect("ADDED a")
		for _, write := range []struct {
			to    client.Resources[*v1.HTTPTrigger]
			route *v1.HTTPTrigger
		}{{routes, route("batch", "batch")}, {other, route("foreign", "web")}} {
			_, err := write.to.Create(ctx, write.route)
			stoketest.Must(t, err)
		}
		all, err := stoke.Client.HTTPTriggers(client.AllNamespaces).List(ctx, web)
		if err != nil || len(all.Items) != 2 || all.Items[0].Name != "foreign" {
			t.Fatalf("listed %v (error: %v)", all, err)
		}
		for _, change := range [][2]string{{"web", "ADDED batch"}, {"batch", "DELETED batch"}} {
			_, err = routes.Replace(ctx, route("batch", change[0]))
			stoketest.Must(t, err)
			expect(change[1])
		}
		stoketest.Must(t, routes.Delete(ctx, "a", client.DeleteOptions{}))
		expect("DELETED a")
	})
}
