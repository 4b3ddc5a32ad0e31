package runtimes

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

// A deployCase is a project to deploy, and the outcome. Either refusal or body is set.
type deployCase struct {
	name  string
	files sourceFiles
	flags []string
	// refusal is part of the error of a deploy that must fail. says is part of the output of a deploy that succeeds.
	refusal, says string
	// path is the path to request below the function's route. status is 200 by default, and body is the whole body.
	path   string
	status int
	body   string
	// logged is part of the function's log after the request.
	logged string
}

type deployCases []deployCase

func (cases deployCases) check(t *testing.T, stoke *stoketest.Platform) {
	t.Helper()
	for i, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.check(t, stoke, fmt.Sprint("case", i)) })
	}
}

func (c deployCase) check(t *testing.T, stoke *stoketest.Platform, function string) {
	stdout, stderr, isDeployed := stoke.Try(c.files.deployArgs(t, function, c.flags...)...)
	if isDeployed != (c.refusal == "") {
		t.Fatalf("whether the deploy succeeded is %v:\n%s%s", isDeployed, stdout, stderr)
	}
	stoketest.Contains(t, stdout+stderr, c.refusal, c.says)
	if !isDeployed {
		return
	}
	// An instance that is left would slow the later cases.
	defer stoke.Run("fn", "delete", function)

	response := stoke.Get("/" + function + c.path)
	want := cmp.Or(c.status, http.StatusOK)
	if response.Status != want || strings.TrimSpace(response.Body) != c.body {
		t.Fatalf("got %d %.300q (error: %v), want %d %q; the log is:\n%s", response.Status, response.Body, response.Err, want, c.body, stoke.Run("fn", "log", function))
	}
	if c.logged != "" {
		functionChecker{stoke, function}.awaitLog(t, c.logged)
	}
}
