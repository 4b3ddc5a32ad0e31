package deployment

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/starter"
)

// NewInitCommand returns the init command.
func NewInitCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [LANGUAGE] [DIR]",
		Short: "Start a project with a stoke.yaml and one function",
		Long: "Start a project in DIR, or in the current directory, with a stoke.yaml and one function.\n" +
			"An argument that names a language chooses that language. For a directory with such a name, write ./python.\n" +
			"If any of the files exists, nothing is written. An existing .gitignore is left as it is.",
		Example: "  stoke init\n  stoke init python\n  stoke init shop --language go",
		Args:    command.MaxArgs(2),
	}
	var opts starter.Options
	flags := cmd.Flags()
	flags.StringVar(&opts.Language, "language", "", "the function's language: node, python or go (default node; also --lang)")
	flags.StringVar(&opts.Language, "lang", "", "the same as --language")
	flags.Lookup("lang").Hidden = true
	flags.StringVar(&opts.Name, "name", "", "the project's name (default: derived from DIR)")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := applyInitArgs(&opts, args); err != nil {
			return err
		}
		opts.Schema = ProjectSchema()
		written, err := starter.Write(opts)
		if err != nil {
			return err
		}
		for _, path := range written {
			fmt.Fprintln(a.Out, "Created", path)
		}
		printNextCommands(a, opts.Dir)
		return nil
	}
	return cmd
}

// applyInitArgs sets the language and the directory from the arguments, which may be in either order.
// If a flag has already set the language, an argument is always the directory.
func applyInitArgs(opts *starter.Options, args []string) error {
	for _, arg := range args {
		_, isLanguage := starter.ParseLanguage(arg)
		switch {
		case isLanguage && opts.Language == "":
			opts.Language = arg
		case opts.Dir == "":
			opts.Dir = arg
		default:
			return command.Usagef("give one directory and one language, which is node, python or go; %q and %q would both be directories", opts.Dir, arg)
		}
	}
	return nil
}

func printNextCommands(a *command.App, dir string) {
	fmt.Fprintln(a.Out, "\nNext:")
	if filepath.Clean(dir) != "." {
		fmt.Fprintln(a.Out, "  cd", quoteForShell(dir))
	}
	fmt.Fprintln(a.Out, "  stoke dev       # run the project here, and reload it when you save")
	fmt.Fprintln(a.Out, "  stoke deploy    # deploy it to a server, such as one that 'stoke serve' starts")
}

var plainShellWord = regexp.MustCompile(`^[\w./-]+$`)

func quoteForShell(word string) string {
	if plainShellWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
