//go:build unix

package agent

import (
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

func TestWhetherAGoPackagesMainRuns(t *testing.T) {
	const handler = "\nfunc Handler(w http.ResponseWriter, r *http.Request) {}"
	for code, want := range map[string]bool{
		handler:                    false,
		"func main() {}" + handler: false,
		`func main() { log.Fatal("a plugin") }` + handler:                                               false,
		"func main() { serve(api.Routes()) }\nvar Handler = api.Routes()":                               false,
		"func main() { serve(http.Server{Handler: mux}, mux.Handler) }" + handler:                       false,
		"func main() { serve(api.Routes()) }\nfunc Health() {}":                                         true,
		"func main() { log.Fatal(http.ListenAndServe(port, auth(Handler))) }" + handler:                 true,
		"func main() { app.run() }\nfunc (App) run() { serve(mux) }\nvar mux = auth(Handler)" + handler: true,
		"func main() { serve(nil) }\nfunc init() { http.Handle(path, auth(Handler)) }" + handler:        true,
	} {
		source := &goSource{mentions: map[string][]string{}}
		stoketest.Must(t, source.addFile(stoketest.File(t, "main.go", "package main\n"+code), "main.go"))
		stoketest.Equal(t, "whether main runs in\n"+code+"\n", source.runsMain(), want)
	}
}
