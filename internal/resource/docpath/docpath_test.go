package docpath_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/resource/docpath"
	"github.com/stokefn/stoke/internal/stoketest"
)

const order = `{"a.b-c":1,"id":12345678901234567890123,"items":[{"n":1,"unit-price":0.10},{"n":3,"unit-price":2}],"note":null,"order-id":"x","tags":{"a":1,"b":2,"c":3,"d":4}}`

func parse(t *testing.T, text string) docpath.Path {
	t.Helper()
	path, err := docpath.Parse(text)
	stoketest.Must(t, err)
	return path
}

func read(t *testing.T, path string, document any) any {
	t.Helper()
	value, err := parse(t, path).Read(document)
	stoketest.Must(t, err)
	return value
}

func matches(t *testing.T, path string, document any) []any {
	t.Helper()
	values, err := parse(t, path).Matches(document)
	stoketest.Must(t, err)
	return values
}

func decode(text string) any { return docpath.Decode([]byte(text)) }

func TestReadGivesOneValueOrAListOfMatches(t *testing.T) {
	for path, want := range map[string]string{
		"":               order,
		"$":              order,
		"$.id":           "12345678901234567890123",
		"$.items[0].n":   "1",
		"$.items[-1].n":  "3",
		"$['tags'].b":    "2",
		"$.note":         "null",
		"$.missing.more": "null",
		"$.items[2]":     "null",
		"$.id.more":      "null",

		"$.items[*].n":             "[1,3]",
		"$.items[1,0].n":           "[3,1]",
		"$.items[::-1].n":          "[3,1]",
		"$.items[:1].n":            "[1]",
		"$.items[?@.n > 2].n":      "[3]",
		"$.items[?@.n > 1.5e-3].n": "[1,3]",
		"$.tags.*":                 "[1,2,3,4]",
		"$.tags[?@ > 1]":           "[2,3,4]",
		"$..n":                     "[1,3]",
		"$.missing[*]":             "[]",

		"$.order-id":                    `"x"`,
		"$.items[0].unit-price":         "0.10",
		"$['items'][0].unit-price":      "0.10",
		"$..unit-price":                 "[0.10,2]",
		"$.items[?@.unit-price == 2].n": "[3]",
		"$['a.b-c']":                    "1",
		`$["a.b-c"]`:                    "1",
	} {
		t.Run(path, func(t *testing.T) {
			// The order of a map's members differs from one visit to the next.
			for range 10 {
				stoketest.Equal(t, "the value", string(docpath.Encode(read(t, path, decode(order)))), want)
			}
		})
	}
}

func TestMatchesTellsNullFromMissing(t *testing.T) {
	stoketest.Equal(t, "a null", matches(t, "$.note", decode(order)), []any{nil})
	stoketest.Equal(t, "a null item", matches(t, "$[0]", decode("[null]")), []any{nil})
	stoketest.Equal(t, "a missing value", matches(t, "$.other", decode(order)), []any{})
}

func TestMatchesKeepsTheOrderOfALongList(t *testing.T) {
	const list = "[0,1,2,3,4,5,6,7,8,9,10,11]"
	stoketest.Equal(t, "the items", string(docpath.Encode(matches(t, "$[*]", decode(list)))), list)
}

func TestAPathThatMatchesTooMuchIsRefused(t *testing.T) {
	nested := func(depth int, value string) any {
		return decode(strings.Repeat("[", depth) + value + strings.Repeat("]", depth))
	}
	for path, document := range map[string]any{
		"$" + strings.Repeat("[0,0,0,0,0,0,0,0,0,0]", 10): nested(10, "1"),
		"$..*..*..*..*": nested(400, "1"),
		"$..*":          nested(400, `"`+strings.Repeat("x", 1<<20)+`"`),
	} {
		_, err := parse(t, path).Read(document)
		stoketest.Contains(t, fmt.Sprint(err), "the path matches too much")
	}
}

func TestAFilterCannotSearchMoreThanOnce(t *testing.T) {
	for _, text := range []string{"$[?@..a]", "$[?@[0,0]]", "$[?@[?@.a,?@.a]]", "$[?@[?(@.a),0]]", "$[?$[*]]", "$[?$.a[1:]]", "$[?$.a[?@]]"} {
		_, err := docpath.Parse(text)
		stoketest.Contains(t, text+": "+fmt.Sprint(err), "a filter cannot have")
	}
	for _, text := range []string{"$..[?@.a == $.b[0]]", `$[?match(@.a, "[,]..")]`, "$[?@.tags[?search(@, 'x')]]", "$[?count(@.*) > 1,0]", "$[?@['a,b']]"} {
		parse(t, text)
	}
}

func TestWriteReturnsAChangedCopy(t *testing.T) {
	for _, c := range []struct{ document, path, want string }{
		{`{"a":1}`, "", `"new"`},
		{`7`, "$", `"new"`},
		{`{"a":1}`, "$.a", `{"a":"new"}`},
		{`{"a":{"b":1}}`, "$.a.c.d", `{"a":{"b":1,"c":{"d":"new"}}}`},
		{`null`, "$.order-id", `{"order-id":"new"}`},
		{`{"a":null}`, "$.a.b", `{"a":{"b":"new"}}`},
		{`[1,{"a":2}]`, "$[1].a", `[1,{"a":"new"}]`},
		{`[1,2]`, "$[-2]", `["new",2]`},

		{`"text"`, "$.a", `the value that would hold "a" is not an object`},
		{`[1]`, "$.a", `the value that would hold "a" is not an object`},
		{`{"a":1}`, "$.a.b", `the value that would hold "b" is not an object`},
		{`[1]`, "$[1]", "there is no list with an item 1"},
		{`[1]`, "$[-2]", "there is no list with an item -2"},
		{`{}`, "$.a[0]", "there is no list with an item 0"},
		{`[1]`, "$[*]", "the path can match more than one place"},
		{`{"a":1}`, "$..a", "the path can match more than one place"},
		{`[1,2]`, "$[0,1]", "the path can match more than one place"},
	} {
		document := decode(c.document)
		written, err := parse(t, c.path).Write(document, "new")
		got := string(docpath.Encode(written))
		if err != nil {
			got = err.Error()
		}
		stoketest.Equal(t, c.path+" in "+c.document, got, c.want)
		stoketest.Equal(t, "the original", string(docpath.Encode(document)), c.document)
	}
}

func TestParseRefusesWhatIsNotJSONPath(t *testing.T) {
	for _, text := range []string{"a", ".a", "@.a", "$.", "$a", "$[", "$['a]", "$.a b", "$[?]", "$.a-"} {
		if _, err := docpath.Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestEncodeGivesOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "null",
		"{\"b\": 1,\r\n\"a\": \"<&>\"}": `{"a":"<&>","b":1}`,
		"[1e400, 1.10, -0]":             "[1e400,1.10,-0]",
	} {
		stoketest.Equal(t, text, string(docpath.Encode(decode(text))), want)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"$.order-id", "$..unit-price", `$['a\'.b-c']`, "$.items[?@.n > 1].n", "$.items[-1]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path, err := docpath.Parse(text)
		if err != nil {
			return
		}
		_, _ = path.Read(decode(order))
		if written, err := path.Write(decode(order), "new"); err == nil {
			stoketest.Equal(t, "the value that was written", read(t, text, written), "new")
		}
	})
}
