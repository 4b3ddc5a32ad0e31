package function

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project/pack"
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/runtimes"
)

func newEditCommand(a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "edit NAME",
		Short:   "Open a function's code in $EDITOR, and release the result",
		Example: "  stoke fn edit hello\n  stoke fn edit cart --file lib/tax.js",
	}
	file := cmd.Flags().String("file", "", "the file to edit, if the code has several (default: the entry point's file)")
	force := cmd.Flags().BoolP("force", "f", false, "edit the code even if other functions share its package")
	return command.RunWithObject(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		pkg, err := getPackage(ctx, a, fn)
		if err != nil {
			return err
		}
		if err := checkNotShared(ctx, a, pkg, fn, *force); err != nil {
			return err
		}
		dir, err := os.MkdirTemp("", "stoke-edit-")
		if err != nil {
			return err
		}

		code, err := downloadCode(ctx, a, dir, fn, pkg, *file)
		changed := false
		if err == nil {
			changed, err = runEditor(code.file)
		}
		if changed && err == nil {
			err = uploadEditedCode(ctx, a, code, fn, pkg)
		} else if err == nil {
			a.Notef("%s unchanged", kind.Title(fn))
		}
		if changed && err != nil {
			return fmt.Errorf("%w\nYour edit is kept in %s", err, code.file)
		}
		return errors.Join(err, os.RemoveAll(dir))
	})
}

// A workingCopy is a function's code, downloaded to a temporary directory.
type workingCopy struct {
	file string // the file to edit
	tree string // the directory of the unpacked archive, or "" if the code is a single file
}

// downloadCode saves a function's code in dir, unpacks it if it is an archive, and chooses the file to edit.
func downloadCode(ctx context.Context, a *command.App, dir string, fn *v1.Function, pkg *v1.Package, wanted string) (workingCopy, error) {
	content, err := a.Session().OpenCode(ctx, pkg, kind.CodeOf(pkg))
	if err != nil {
		return workingCopy{}, err
	}
	code := workingCopy{file: filepath.Join(dir, cmp.Or(kind.CodeOf(pkg).Filename, fn.Name))}
	if err := a.SaveDownload(content, code.file); err != nil || !pack.IsArchiveFile(code.file) {
		return code, err
	}

	code.tree = code.file + ".d"
	if err := pack.Unpack(code.file, code.tree); err != nil {
		return code, err
	}
	files, err := archive.Collect(code.tree, "", nil)
	if err != nil {
		return code, err
	}
	code.file, err = chooseFile(files, wanted, fn.Spec.Package.FunctionName)
	return code, err
}

// chooseFile returns the path of the file that is named wanted.
// If wanted is empty, it looks for the entry point's file, then an index or main file, and then the only source file.
func chooseFile(files []archive.File, wanted, entry string) (string, error) {
	if wanted != "" {
		for _, file := range files {
			if file.Name == path.Clean(wanted) {
				return file.Path, nil
			}
		}
		return "", fmt.Errorf("the function's code has no file %s", wanted)
	}
	scripts := slices.DeleteFunc(slices.Clone(files), func(f archive.File) bool { return runtimes.ForFiles([]string{path.Ext(f.Name)}) == nil })
	module := strings.TrimSuffix(entry, path.Ext(entry))
	for _, stem := range []string{entry, module, strings.ReplaceAll(module, ".", "/"), "index", "main"} {
		for _, script := range scripts {
			if strings.TrimSuffix(script.Name, path.Ext(script.Name)) == stem {
				return script.Path, nil
			}
		}
	}
	if len(scripts) == 1 {
		return scripts[0].Path, nil
	}
	return "", command.Usagef("the function's code has several files; choose one with --file")
}

// runEditor lets the user edit a file, and reports whether it changed.
func runEditor(file string) (changed bool, err error) {
	before, err := os.ReadFile(file)
	if err != nil {
		return false, err
	}
	// $EDITOR may include arguments, so a shell parses it.
	// The file's name is passed as a separate argument, so that the shell does not interpret it.
	editor := cmp.Or(os.Getenv("EDITOR"), os.Getenv("VISUAL"), "vi")
	cmd := exec.Command("sh", "-c", editor+` "$1"`, "sh", file)
	if runtime.GOOS == "windows" {
		editor = cmp.Or(os.Getenv("EDITOR"), "notepad")
		cmd = exec.Command(editor, file)
	}
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	err = cmd.Run()
	if err != nil {
		err = fmt.Errorf("the editor (%s) failed, so nothing was uploaded: %w; set EDITOR to choose another", editor, err)
	}
	after, readErr := os.ReadFile(file)
	return readErr == nil && !bytes.Equal(before, after), cmp.Or(err, readErr)
}

// uploadEditedCode uploads a working copy, and releases it.
// It fails if the package has changed since it was downloaded.
func uploadEditedCode(ctx context.Context, a *command.App, code workingCopy, fn *v1.Function, edited *v1.Package) error {
	result, err := packWorkingCopy(code, kind.CodeOf(edited).Filename)
	if err != nil {
		return err
	}
	defer result.Discard()
	if err := a.Session().UploadCode(ctx, a.Namespace, result); err != nil {
		return err
	}
	pkg, err := command.Get[*v1.Package](ctx, a, edited.Name)
	if err != nil {
		return err
	}
	if pkg.UID != edited.UID || pkg.Generation != edited.Generation {
		return fmt.Errorf("%s was changed while you edited it", kind.Title(pkg))
	}
	*kind.CodeOf(pkg) = result.Archive
	// The function's change sets no field. It only makes the release try the function.
	changes := []v1.Change{client.NewChange(v1.ActionUpdate, pkg, "spec.source", "spec.deployment"), client.NewChange(v1.ActionUpdate, fn)}
	return releaseUpdate(ctx, a, fn, changes)
}

// packWorkingCopy packs a working copy for upload. It leaves out the editor's backup of the edited file.
func packWorkingCopy(code workingCopy, filename string) (pack.Code, error) {
	if code.tree == "" {
		return pack.FromFile(code.file, filename)
	}
	isBackup := func(f archive.File, _ bool) bool { return strings.HasSuffix(f.Name, path.Base(code.file)+"~") }
	files, err := archive.Collect(code.tree, "", isBackup)
	if err != nil {
		return pack.Code{}, err
	}
	return pack.FromFiles(files)
}
