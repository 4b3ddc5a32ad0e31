package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/kind"
)

type alias = *v1.FunctionAlias

var aliasColumns = []column[alias]{
	{"FUNCTION", false, func(al alias) any { return al.Spec.FunctionName }},
	{"VERSION", false, func(al alias) any {
		if s := &al.Status; s.SecondaryVersion != "" {
			return fmt.Sprintf("%s=%d%%,%s=%d%%", s.ResolvedVersion, s.Weight, s.SecondaryVersion, 100-s.Weight)
		}
		return al.Status.ResolvedVersion
	}},
	{"PREVIOUS", true, func(al alias) any { return al.Status.PreviousVersion }},
}

func aliasSettings(cmd *cobra.Command) *settings[alias] {
	s := newSettings[alias](cmd.Flags())
	s.text("function", "the function", func(al alias) *string { return &al.Spec.FunctionName })
	primary := s.flags.String("version", "", "the version that it stands for, by name or number")
	s.on("version", func(al alias) error {
		al.Spec.Version, al.Spec.PackageDigest = kind.VersionName(al.Spec.FunctionName, *primary), ""
		return nil
	})
	digest := s.flags.String("package-digest", "", "stand for the newest version that has this code, as sha256:HEX")
	s.on("package-digest", func(al alias) error {
		al.Spec.Version, al.Spec.PackageDigest = "", *digest
		return nil
	})
	cmd.MarkFlagsMutuallyExclusive("version", "package-digest")
	s.optional("weight", "the share of the calls that --version gets, in percent (default 100)", func(al alias) **int { return &al.Spec.Weight })
	secondary := s.flags.String("secondary-version", "", "the version that gets the calls that --weight leaves")
	s.on("secondary-version", func(al alias) error {
		al.Spec.SecondaryVersion = kind.VersionName(al.Spec.FunctionName, *secondary)
		return nil
	})
	whole := s.flags.Bool("clear-weight", false, "end a split")
	s.on("clear-weight", func(al alias) error {
		if *whole {
			al.Spec.Weight, al.Spec.SecondaryVersion = nil, ""
		}
		return nil
	})
	s.metadata()
	return s
}

func (a *app) aliasCommands() *cobra.Command {
	return group("alias", "Manage the names that stand for versions", []string{"aliases"}, plainKind[alias]{
		settings: aliasSettings, columns: aliasColumns, required: []string{"function"}, named: true,
		create: "  stoke alias create prod --function hello --version 3",
		update: "  stoke alias update prod --version 4 --weight 10 --secondary-version 3",
	}.commands(a)...)
}

// deleteAliases deletes a function's, since a later namesake's versions will have the same names.
func (a *app) deleteAliases(ctx context.Context, fn *v1.Function) error {
	aliases, err := usersOf[alias](ctx, a, fn)
	for _, al := range aliases {
		if err == nil {
			err = a.delete(ctx, al, client.DeleteOptions{Force: true})
		}
	}
	return err
}
