package function

import (
	"errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
)

// addLaunchSettings adds the flags that say what to run in a function's code.
func addLaunchSettings(s *command.Settings[*v1.Function]) {
	type fn = *v1.Function
	// These flags are alternatives, so each clears what an earlier command set with the others.
	alternatives := []struct {
		flag, usage string
		field       func(fn) *string
	}{
		{"entrypoint", "the function in the package: FILE.EXPORT, or MODULE.FUNCTION (also --entry)", func(f fn) *string { return &f.Spec.Package.FunctionName }},
		{"command", "a shell command that starts an HTTP server, which listens on $PORT or on a fixed port", func(f fn) *string { return &f.Spec.Command }},
		{"static", "serve the files in this `directory` of the code, or of the build's result", func(f fn) *string { return &f.Spec.Static }},
	}
	for _, chosen := range alternatives {
		value := s.Flags.String(chosen.flag, "", chosen.usage)
		s.On(chosen.flag, func(f fn) error {
			for _, other := range alternatives {
				if *value == "" || other.flag == chosen.flag {
					continue
				}
				if s.Flags.Lookup(other.flag).Value.String() != "" {
					return errors.New("cannot be combined with --" + other.flag)
				}
				*other.field(f) = ""
			}
			*chosen.field(f) = *value
			return nil
		})
	}
	s.String("style", "how the handler is called, where its exports do not say: fission, fetch, node or lambda", func(f fn) *string { return &f.Spec.Style })
	s.String("fallback", "the `file` of a static site that answers for a missing page, such as index.html", func(f fn) *string { return &f.Spec.Fallback })
}
