package packages

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/storage/blob"
)

// NewArchiveCommand returns the archive group.
func NewArchiveCommand(a *command.App) *cobra.Command {
	return command.NewGroup("archive", "Manage the archives that the server stores", []string{"ar"},
		newArchiveUploadCommand(a),
		newArchiveListCommand(a),
		newArchiveDownloadCommand(a),
		newArchiveURLCommand(a),
		newArchiveDeleteCommand(a))
}

func newArchiveUploadCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "upload FILE",
		Short:   "Upload a file, and print its ID",
		Example: "  stoke archive upload shop.zip",
	}
	nameOf := command.AddNameFlag(cmd, "file")
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		name, err := nameOf(args)
		if err != nil {
			return err
		}
		info, err := os.Stat(name)
		if name == "" || (err == nil && info.IsDir()) {
			return command.Usagef("give the file to upload")
		}
		f, size, err := project.OpenSized(name)
		if err != nil {
			return err
		}
		defer f.Close()
		stored, err := a.Session().Upload(ctx, a.Namespace, f, size)
		if err == nil {
			fmt.Fprintln(a.Out, stored.ID)
		}
		return err
	})
	return cmd
}

func newArchiveListCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List archives",
		Example: "  stoke archive list",
		Args:    command.MaxArgs(0),
	}
	output := command.AddFormatFlag(cmd)
	cmd.RunE = a.RunConnected(func(ctx context.Context, _ []string) error {
		archives, err := a.Client.Archives(ctx, a.Namespace)
		if err != nil {
			return err
		}
		return command.PrintList(a.Out, output, archives, []command.Column[v1.StoredArchive]{
			command.NewColumn("ID", func(s v1.StoredArchive) any { return s.ID }),
			command.NewColumn("SIZE", func(s v1.StoredArchive) any { return humanize.IBytes(uint64(s.Size)) }),
			command.NewColumn("AGE", func(s v1.StoredArchive) any { return command.FormatAge(s.Created) }),
		})
	})
	return cmd
}

// runWithArchiveID makes cmd call do with the ID of one archive. The user may give the archive's ID, digest or URL.
func runWithArchiveID(a *command.App, cmd *cobra.Command, do func(ctx context.Context, id string) error) *cobra.Command {
	flag := cmd.Flags().String("id", "", "the archive's ID, which may also be given as an argument")
	cmd.Args = command.MaxArgs(1)
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		if len(args) > 0 && *flag != "" && *flag != args[0] {
			return command.Usagef("two IDs were given, %q and %q", *flag, args[0])
		}
		id := cmp.Or(append(args, *flag)...)
		if id == "" {
			return command.Usagef("give the archive's ID; see 'stoke archive list'")
		}
		return do(ctx, blob.Sum(strings.TrimPrefix(id, v1.UploadedArchivePrefix)))
	})
	return cmd
}

func newArchiveDownloadCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{Use: "download ID", Short: "Download an archive", Example: "  stoke archive download ID -o shop.zip"}
	output := cmd.Flags().StringP("output", "o", "", "the file to write, or - for stdout (default: the ID)")
	return runWithArchiveID(a, cmd, func(ctx context.Context, id string) error {
		content, err := a.Client.OpenArchive(ctx, a.Namespace, id)
		if err != nil {
			return err
		}
		return a.SaveDownload(content, cmp.Or(*output, id))
	})
}

func newArchiveURLCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "get-url ID",
		Short:   "Print the URL by which a package refers to an archive",
		Example: `  stoke pkg create shop --env node --deploy "$(stoke archive get-url ID)"`,
	}
	return runWithArchiveID(a, cmd, func(ctx context.Context, id string) error {
		content, err := a.Client.OpenArchive(ctx, a.Namespace, id)
		if err != nil {
			return err
		}
		fmt.Fprintln(a.Out, v1.UploadedArchivePrefix+id)
		return content.Close()
	})
}

func newArchiveDeleteCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{Use: "delete ID", Short: "Delete an archive", Example: "  stoke archive delete ID"}
	var opts client.DeleteOptions
	cmd.Flags().BoolVarP(&opts.Force, "force", "f", false, "delete the archive even if it is in use")
	return runWithArchiveID(a, cmd, func(ctx context.Context, id string) error {
		err := a.Client.DeleteArchive(ctx, a.Namespace, id, opts)
		if err == nil {
			a.Notef("archive %s deleted", id)
		}
		return err
	})
}
