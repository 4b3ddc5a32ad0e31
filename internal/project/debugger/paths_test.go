package debugger

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestTheSourceIsMappedToTheRootOfTheInstancesCode(t *testing.T) {
	dir := stoketest.Dir(t, map[string]string{"src/index.js": "", "code.zip": ""})
	for _, test := range []struct{ source, code, wantLocal string }{
		{dir, "/userfunc/deployarchive", dir},
		{dir, "/userfunc/deployarchive/src", filepath.Join(dir, "src")},
		{filepath.Join(dir, "code.zip"), "/userfunc/deployarchive", "/userfunc/deployarchive"},
	} {
		got := newPathMapping(test.source, announcement{Code: test.code, IsDirectory: true})
		stoketest.Equal(t, "the mapping", got, pathMapping{local: test.wantLocal, remote: test.code})
	}
}

func TestEventsNameTheUsersFiles(t *testing.T) {
	paths := pathMapping{local: "/home/zoë/my shop (2)", remote: "/code"}
	for event, want := range map[string]string{
		`{"url":"file:///code/lib/a.js"}`:            `{"url":"file:///home/zo%C3%AB/my%20shop%20(2)/lib/a.js"}`,
		`{"url":"file:///code2/a.js"}`:               `{"url":"file:///code2/a.js"}`,
		`{"value":"file:///code/a.js"}`:              `{"value":"file:///code/a.js"}`,
		`{"source":"\"url\":\"file:///code/a.js\""}`: `{"source":"\"url\":\"file:///code/a.js\""}`,
	} {
		stoketest.Equal(t, event, string(paths.translateEvent([]byte(event))), want)
	}
}

func TestABreakpointMatchesOnlyTheCopyOfItsFile(t *testing.T) {
	dir := stoketest.Dir(t, map[string]string{"lib/[id].js": "", "[id].js": ""})
	paths := pathMapping{local: dir, remote: "/code"}
	for key, value := range map[string]string{
		"url":      fileURL(dir) + "/lib/%5Bid%5D.js",
		"urlRegex": regexp.QuoteMeta(dir) + `\/[lL][iI][bB]\/\[id\]\.js($|\?)`,
	} {
		command, err := json.Marshal(map[string]any{"id": 1, "method": "Debugger.setBreakpointByUrl", "params": map[string]any{key: value}})
		stoketest.Must(t, err)
		var translated struct{ Params struct{ URLRegex string } }
		stoketest.Must(t, json.Unmarshal(paths.translateCommand(command), &translated))
		pattern := regexp.MustCompile(translated.Params.URLRegex)
		for url, want := range map[string]bool{"file:///code/lib/[id].js": true, "file:///code/lib/%5Bid%5D.js": true, "file:///code/[id].js": false} {
			stoketest.Equal(t, key+" matches "+url, pattern.MatchString(url), want)
		}
	}
}
