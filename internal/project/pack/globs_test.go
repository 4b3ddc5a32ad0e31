package pack

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestFilesThatMayHoldSecretsAreUploadedOnlyIfNamedOutright(t *testing.T) {
	root := stoketest.Dir(t, map[string]string{
		"app/index.js": "", "app/.env": "", "app/.DEV.VARS": "", "app/config/prod.env": "", "app/.git/config": "", "app/.env~": "", "app/node_modules/p/x.env": "",
	})
	for _, c := range []struct {
		include, exclude []string
		files, withheld  string
	}{
		{[]string{"app/*"}, nil, "index.js node_modules/p/x.env", ".DEV.VARS .env .env~ .git prod.env"},
		{[]string{"app"}, []string{"node_modules", ".git"}, "app/index.js", ".DEV.VARS .env .env~ prod.env"},
		{[]string{"app/*.js", "app/.e*"}, nil, "index.js", ".env .env~"},
		{[]string{"app/*.js", "./app/.env"}, nil, "index.js .env", ""},
		{[]string{"app/config"}, []string{"!prod.env"}, "config/prod.env", ""},
		{[]string{"app/index.js", "app/config"}, []string{"!*"}, "index.js", "prod.env"},
	} {
		contents, err := (&Globs{Root: root, Include: c.include, Exclude: c.exclude}).match()
		stoketest.Must(t, err)
		var files, withheld []string
		for _, f := range contents.files {
			files = append(files, f.Name)
		}
		for _, path := range contents.withheld {
			withheld = append(withheld, filepath.Base(path))
		}
		stoketest.Equal(t, strings.Join(c.include, " "), strings.Join(files, " ")+"; "+strings.Join(withheld, " "), c.files+"; "+c.withheld)
	}
}
