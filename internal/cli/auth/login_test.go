package auth

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/logins"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestTheListOfLoginsMarksTheServerThatCommandsUse(t *testing.T) {
	saved := logins.File{Current: "prod", Servers: map[string]logins.Login{
		"prod":    {URL: "https://prod.example"},
		"staging": {URL: "https://staging.example"},
	}}
	for name, test := range map[string]struct {
		variables   map[string]string
		dataDirFlag string
		want        string
	}{
		"the last login":         {want: "prod"},
		"a data directory":       {variables: map[string]string{"STOKE_DATA_DIR": "data"}, want: "local"},
		"a saved server":         {variables: map[string]string{"STOKE_SERVER": "staging", "STOKE_DATA_DIR": "data"}, want: "staging"},
		"a URL":                  {variables: map[string]string{"STOKE_SERVER": "https://other.example"}, want: ""},
		"a kube context":         {variables: map[string]string{"STOKE_KUBE_CONTEXT": "cluster"}, want: ""},
		"a flag over a variable": {variables: map[string]string{"STOKE_SERVER": "staging"}, dataDirFlag: "data", want: "local"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, variable := range []string{"STOKE_SERVER", "STOKE_KUBE_CONTEXT", "STOKE_DATA_DIR"} {
				t.Setenv(variable, test.variables[variable])
			}
			var output strings.Builder
			format := command.Format("json")
			stoketest.Must(t, printLogins(&command.App{Out: &output, DataDir: test.dataDirFlag}, saved, &format))

			var list struct {
				Items []struct {
					Name    string
					Current bool
				}
			}
			stoketest.Must(t, json.Unmarshal([]byte(output.String()), &list))
			var marked []string
			for _, row := range list.Items {
				if row.Current {
					marked = append(marked, row.Name)
				}
			}
			stoketest.Equal(t, "the current server", strings.Join(marked, " "), test.want)
		})
	}
}
