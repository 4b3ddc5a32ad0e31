package function

import (
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/resource/kind"
)

type alias = *v1.FunctionAlias

var aliasColumns = []command.Column[alias]{
	command.NewColumn("FUNCTION", func(al alias) any { return al.Spec.FunctionName }),
	command.NewColumn("VERSION", func(al alias) any {
		if s := &al.Status; s.SecondaryVersion != "" {
			return fmt.Sprintf("%s=%d%%,%s=%d%%", s.ResolvedVersion, s.Weight, s.SecondaryVersion, 100-s.Weight)
		}
		return al.Status.ResolvedVersion
	}),
	command.NewWideColumn("PREVIOUS", func(al alias) any { return al.Status.PreviousVersion }),
}

func addAliasSettings(cmd *cobra.Command) *command.Settings[alias] {
	s := command.NewSettings[alias](cmd.Flags())
	s.String("function", "the function", func(al alias) *string { return &al.Spec.FunctionName })
	primary := s.Flags.String("version", "", "the version that the alias points to, by name or number")
	s.On("version", func(al alias) error {
		al.Spec.Version = kind.VersionName(al.Spec.FunctionName, *primary)
		al.Spec.PackageDigest = ""
		return nil
	})
	digest := s.Flags.String("package-digest", "", "point to the newest version that has this code, as sha256:HEX")
	s.On("package-digest", func(al alias) error {
		al.Spec.Version = ""
		al.Spec.PackageDigest = *digest
		return nil
	})
	cmd.MarkFlagsMutuallyExclusive("version", "package-digest")
	s.OptionalInt("weight", "the share of the calls that --version gets, in percent (default 100)", func(al alias) **int { return &al.Spec.Weight })
	secondary := s.Flags.String("secondary-version", "", "the version that gets the remaining share of the calls")
	s.On("secondary-version", func(al alias) error {
		al.Spec.SecondaryVersion = kind.VersionName(al.Spec.FunctionName, *secondary)
		return nil
	})
	clearWeight := s.Flags.Bool("clear-weight", false, "remove --weight and --secondary-version, so that one version gets every call")
	s.On("clear-weight", func(al alias) error {
		if *clearWeight {
			al.Spec.Weight = nil
			al.Spec.SecondaryVersion = ""
		}
		return nil
	})
	s.AddMetadataFlags()
	return s
}

// NewAliasCommand returns the alias group.
func NewAliasCommand(a *command.App) *cobra.Command {
	return command.NewGroup("alias", "Manage aliases, which are names that point to versions of a function", []string{"aliases"}, command.Verbs[alias]{
		Settings:      addAliasSettings,
		Columns:       aliasColumns,
		RequiredFlags: []string{"function"},
		RequiresName:  true,
		CreateExample: "  stoke alias create prod --function hello --version 3",
		UpdateExample: "  stoke alias update prod --version 4 --weight 10 --secondary-version 3",
	}.Commands(a)...)
}
