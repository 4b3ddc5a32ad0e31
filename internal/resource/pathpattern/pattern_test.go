package pathpattern_test

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/stokefn/stoke/internal/resource/pathpattern"
)

// Property tests generate the same cases in every run, unless -rapid.seed is given.
func init() { _ = flag.Set("rapid.seed", "1") }

// parse parses text as a prefix if it ends in a star, and otherwise as a template.
func parse(text string) (*pathpattern.Pattern, error) {
	if prefix, ok := strings.CutSuffix(text, "*"); ok {
		return pathpattern.Prefix(prefix)
	}
	return pathpattern.Template(text)
}

func pattern(t rapid.TB, text string) *pathpattern.Pattern {
	t.Helper()
	p, err := parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return p
}

func TestPatternsMatchAndDecodeParameters(t *testing.T) {
	const no, yes = "no match", "[]"
	for text, paths := range map[string]map[string]string{
		"/":         {"/": yes, "/a": no, "//": no},
		"/a.b/é":    {"/a.b/%C3%A9": yes, "/%61.b/é": yes, "/a.b/é/": no, "/A.b/é": no, "/a.b%2Fé": no},
		"/a%2Fb":    {"/a%2fb": yes, "/a/b": no, "/a%00b": no},
		"/*":        {"/": yes, "/a/b": yes},
		"/a*":       {"/a": yes, "/a/": yes, "/a/b/c": yes, "/ab": no, "/a%2Fb": no},
		"/a/*":      {"/a": no, "/a/": yes, "/a/b": yes},
		"/{n}.{e}":  {"/a.js": "[{n a} {e js}]", "/axjs": no},
		"/{r:.*}/z": {"/a/b%2Fc/z": "[{r a/b/c}]", "/z": no},
		"/u/{id}": {
			"/u/a%20b+c": "[{id a b+c}]", "/u/a%2Fb": "[{id a/b}]", "/u/%2541": "[{id %41}]", "/u/a%0d%0Ab": "[{id a%0D%0Ab}]",
			"/u/100%": "[{id 100%}]", "/u/": no, "/u/a/b": no,
		},
		"/{y:[0-9]{4}}/{k:(a|b)|c}/{z}": {"/2024/c/x": "[{y 2024} {k c} {z x}]", "/20245/a/x": no, "/2024/ac/x": no},
	} {
		for path, want := range paths {
			got := no
			if params, ok := pattern(t, text).Match(pathpattern.Split(path)); ok {
				got = fmt.Sprint(params)
			}
			if got != want {
				t.Errorf("%s on %s: got %s, want %s", text, path, got, want)
			}
		}
	}
}

func TestBadPatternsSayWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"a": "must start with /", "/{a": "not closed", "/a}": "no { before it", "/{}": "needs a name", "/{a b}": "needs a name",
		"/{a}/{A}": "used twice", "/{a:(}": "{a}: error parsing regexp", "/a?b=c": "the path alone", "/a#b": "the path alone",
		"/a/../b": ".. segment", "/a/%2e%2e": ".. segment", "/{a}*": "a prefix cannot hold variables",
		"/readyz": "keeps this path", "/fission-function/{f}": "keeps this path", "/%66ission-function*": "keeps this path",
		"/{a:" + strings.Repeat("[a-z]{1,1000}", 770) + "}": "is too large", "/{a:[a-z]{1,999}}/{b:[a-z]{1,999}}/{c:[a-z]{1,999}}": "is too large",
		`/{a:\pL{500}}`: "is too large", "/{a}/" + strings.Repeat("x", 1<<20): "is too large",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", text, err, want)
		}
	}
	pattern(t, "/readyz/below")
	pattern(t, `/{name:[a-z]{1,1000}}/{id:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}}/{word:\pL+}`)
}

func TestOverlapsAndEqual(t *testing.T) {
	for _, tc := range []struct {
		p, q            string
		overlaps, equal bool
	}{
		{"/a", "/%61", true, true},
		{"/u/{a}", "/u/{b}", true, true},
		{"/a*", "/a*", true, true},
		{"/a", "/a*", true, false},
		{"/a*", "/a/*", true, false},
		{"/{x}/b", "/a/{y}", true, false},
		{"/{x:[0-9]+}", "/{x}", true, false},
		{"/a", "/b", false, false},
		{"/a", "/a/*", false, false},
		{"/a*", "/ab*", false, false},
		{"/{x}", "/{x}/{y}", false, false},
		{"/{x:[0-9]+}", "/a*", false, false},
		{"/{x:.*}/z", "/a/b", false, false},
	} {
		p, q := pattern(t, tc.p), pattern(t, tc.q)
		if p.Overlaps(q) != tc.overlaps || q.Overlaps(p) != tc.overlaps || p.Equal(q) != tc.equal || q.Equal(p) != tc.equal {
			t.Errorf("%+v: Overlaps is %t and %t, Equal %t and %t", tc, p.Overlaps(q), q.Overlaps(p), p.Equal(q), q.Equal(p))
		}
	}
}

func TestPatternsThatMatchOnePathOverlap(t *testing.T) {
	segments := rapid.SampledFrom([]string{"", "a", "b", "ab", "1", "a%2Fb"})
	variables := []string{"{v}", "{v}b", "{v:a|1}", "{v:[0-9]*}", "{v:.*}", "a{v:.+}", "{v:a/b}", "{v:[^b]+}"}
	pairs := 0
	rapid.Check(t, func(t *rapid.T) {
		path := rapid.SliceOfN(segments, 1, 3).Draw(t, "path")
		// The patterns are derived from the path, because few purely random patterns would match it.
		matching := map[string]*pathpattern.Pattern{}
		for range 20 {
			parts := slices.Clone(path[:rapid.IntRange(1, len(path)).Draw(t, "length")])
			ending := rapid.SampledFrom([]string{"", "", "", "*", "/*"}).Draw(t, "ending")
			for i := range parts {
				if ending == "" && rapid.Bool().Draw(t, "variable") {
					parts[i] = strings.Replace(rapid.SampledFrom(variables).Draw(t, "as"), "v", fmt.Sprint("v", i), 1)
				}
			}
			text := "/" + strings.Join(parts, "/") + ending
			p := pattern(t, text)
			if _, ok := p.Match(pathpattern.Split("/" + strings.Join(path, "/"))); ok {
				matching[text] = p
			}
		}
		for a, p := range matching {
			for b, q := range matching {
				pairs++
				if !p.Overlaps(q) {
					t.Fatalf("%s and %s both match, and do not overlap", a, b)
				}
			}
		}
	})
	if pairs < 100 {
		t.Errorf("only %d pairs were tried", pairs)
	}
}

func TestTheMoreSpecificPatternComesFirst(t *testing.T) {
	order := []string{"/a/b", "/a/{x}", "/{x}/{y}", "/a/b*", "/a/*", "/a*", "/*"}
	for i, first := range order {
		for _, later := range order[i+1:] {
			if p, q := pattern(t, first), pattern(t, later); p.Compare(q) >= 0 || q.Compare(p) <= 0 {
				t.Errorf("%s does not come before %s", first, later)
			}
		}
	}
}

func TestAPathIsDividedAsItWasSent(t *testing.T) {
	for _, tc := range []struct {
		target     string
		n          int
		head, rest string
	}{
		{"/a/b?q=/", 0, "", "/a/b"},
		{"/a", 1, "/a", "/"},
		{"/a/", 1, "/a", "/"},
		{"/a%2Fb/%7e|é//", 1, "/a%2Fb", "/%7e|é//"},
		{"http://host/a/b%2Fc", 1, "/a", "/b%2Fc"},
		{"http://host", 0, "", "/"},
	} {
		if head, rest := pathpattern.FromRequest(httptest.NewRequest(http.MethodGet, tc.target, nil)).CutAfter(tc.n); head != tc.head || rest != tc.rest {
			t.Errorf("%+v: got %q and %q", tc, head, rest)
		}
	}
}

func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{"/u/{id}", "/{r:.*}/z", "/{a:[0-9]{2}}.{b}", "/a%2Fb", "/{", "/{a:(}"} {
		f.Add(seed, "/u/a%2Fb")
	}
	f.Fuzz(func(t *testing.T, text, path string) {
		p, err := parse(text)
		target, notPath := url.ParseRequestURI(path)
		if err != nil || notPath != nil {
			return
		}
		params, _ := p.Match(pathpattern.FromRequest(&http.Request{RequestURI: path, URL: target}))
		for _, param := range params {
			if strings.ContainsAny(param.Name+param.Value, "\r\n\x00") {
				t.Errorf("%q would break the header that it goes in", param)
			}
		}
	})
}
