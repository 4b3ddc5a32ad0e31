package cli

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
	"github.com/stokefn/stoke/internal/storage/blob"
)

func (a *app) archiveCommands() *cobra.Command {
	return group("archive", "Manage the archives that the server stores", []string{"ar"},
		a.uploadArchive(), a.listArchives(), a.downloadArchive(), a.archiveURL(), a.deleteArchive())
}

func (a *app) uploadArchive() *cobra.Command {
	cmd := &cobra.Command{Use: "upload FILE", Short: "Upload a file, and print its ID", Example: "  stoke archive upload shop.zip"}
	nameOf := nameFlag(cmd, "file")
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		name, err := nameOf(args)
		if err != nil {
			return err
		}
		if info, err := os.Stat(name); name == "" || (err == nil && info.IsDir()) {
			return usagef("give the file to upload")
		}
		f, size, err := openSized(name)
		if err != nil {
			return err
		}
		defer f.Close()
		stored, err := a.upload(ctx, a.namespace, f, size)
		if err == nil {
			fmt.Fprintln(a.out, stored.ID)
		}
		return err
	})
	return cmd
}

func (a *app) listArchives() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List archives", Example: "  stoke archive list", Args: atMost(0)}
	output := formatFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, _ []string) error {
		archives, err := a.client.Archives(ctx, a.namespace)
		if err != nil {
			return err
		}
		return printList(a.out, output, archives, []column[v1.StoredArchive]{
			{"ID", false, func(s v1.StoredArchive) any { return s.ID }},
			{"SIZE", false, func(s v1.StoredArchive) any { return humanize.IBytes(uint64(s.Size)) }},
			{"AGE", false, func(s v1.StoredArchive) any { return age(s.Created) }},
		})
	})
	return cmd
}

// runOnArchive makes cmd act on one archive, given by its ID, digest or URL.
func (a *app) runOnArchive(cmd *cobra.Command, do func(ctx context.Context, id string) error) *cobra.Command {
	flag := cmd.Flags().String("id", "", "the archive's ID, which may also be given as an argument")
	cmd.Args = atMost(1)
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		id := cmp.Or(append(args, *flag)...)
		if id == "" {
			return usagef("give the archive's ID; see 'stoke archive list'")
		}
		return do(ctx, blob.Sum(strings.TrimPrefix(id, v1.UploadedArchivePrefix)))
	})
	return cmd
}

func (a *app) downloadArchive() *cobra.Command {
	cmd := &cobra.Command{Use: "download ID", Short: "Download an archive", Example: "  stoke archive download ID -o shop.zip"}
	output := cmd.Flags().StringP("output", "o", "", "the file to write, or - for stdout (default: the ID)")
	return a.runOnArchive(cmd, func(ctx context.Context, id string) error {
		content, err := a.client.OpenArchive(ctx, a.namespace, id)
		if err != nil {
			return err
		}
		return a.save(content, cmp.Or(*output, id))
	})
}

func (a *app) archiveURL() *cobra.Command {
	cmd := &cobra.Command{Use: "get-url ID", Short: "Print the URL by which a package refers to an archive", Example: `  stoke pkg create shop --env node --deploy "$(stoke archive get-url ID)"`}
	return a.runOnArchive(cmd, func(ctx context.Context, id string) error {
		content, err := a.client.OpenArchive(ctx, a.namespace, id)
		if err != nil {
			return err
		}
		fmt.Fprintln(a.out, v1.UploadedArchivePrefix+id)
		return content.Close()
	})
}

func (a *app) deleteArchive() *cobra.Command {
	cmd := &cobra.Command{Use: "delete ID", Short: "Delete an archive", Example: "  stoke archive delete ID"}
	var opts client.DeleteOptions
	cmd.Flags().BoolVarP(&opts.Force, "force", "f", false, "delete it even if it is in use")
	return a.runOnArchive(cmd, func(ctx context.Context, id string) error {
		err := a.client.DeleteArchive(ctx, a.namespace, id, opts)
		if err == nil {
			a.notef("archive %s deleted", id)
		}
		return err
	})
}
