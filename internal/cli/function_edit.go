package cli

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
	"github.com/stokefn/stoke/internal/resource/kind"
	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/runtimes"
)

func (a *app) editFunction() *cobra.Command {
	cmd := &cobra.Command{Use: "edit NAME", Short: "Open a function's code in $EDITOR, and release the result", Example: "  stoke fn edit hello\n  stoke fn edit cart --file lib/tax.js"}
	file := cmd.Flags().String("file", "", "the file to edit, if the code has several (default: the entry point's)")
	force := cmd.Flags().BoolP("force", "f", false, "edit the code even if other functions share its package")
	return runOn(a, cmd, func(ctx context.Context, fn *v1.Function) error {
		pkg, err := a.packageOf(ctx, fn)
		if err != nil {
			return err
		}
		others, err := a.sharers(ctx, pkg, fn, *force)
		if err != nil {
			return err
		}
		dir, err := os.MkdirTemp("", "stoke-edit-")
		if err != nil {
			return err
		}

		c, err := a.checkOut(ctx, dir, fn, pkg, *file)
		changed := false
		if err == nil {
			changed, err = runEditor(c.file)
		}
		if changed && err == nil {
			err = a.checkIn(ctx, c, fn, pkg)
		} else if err == nil {
			a.notef("%s unchanged", title(fn))
		}
		if changed && err != nil {
			return fmt.Errorf("%w\nYour edit is kept in %s", err, c.file)
		}
		if err := errors.Join(err, os.RemoveAll(dir)); err != nil || !changed {
			return err
		}
		return a.settle(ctx, strict, others...)
	})
}

// A checkout is a function's code on disk.
type checkout struct {
	file string // the one to edit
	tree string // where an archive was unpacked, if it was one
}

func (a *app) checkOut(ctx context.Context, dir string, fn *v1.Function, pkg *v1.Package, wanted string) (checkout, error) {
	content, err := a.openCode(ctx, pkg, kind.CodeOf(pkg))
	if err != nil {
		return checkout{}, err
	}
	c := checkout{file: filepath.Join(dir, cmp.Or(kind.CodeOf(pkg).Filename, fn.Name))}
	if err := a.save(content, c.file); err != nil || !isArchiveFile(c.file) {
		return c, err
	}

	c.tree = c.file + ".d"
	if err := unpack(c.file, c.tree); err != nil {
		return c, err
	}
	files, err := archive.Collect(c.tree, "", nil)
	if err != nil {
		return c, err
	}
	c.file, err = chooseFile(files, wanted, fn.Spec.Package.FunctionName)
	return c, err
}

func unpack(file, dir string) error {
	f, size, err := openSized(file)
	if err != nil {
		return err
	}
	defer f.Close()
	z, err := archive.Open(f, size, anySize())
	if err != nil {
		return err
	}
	return z.Unpack(dir)
}

// chooseFile returns the path of the wanted file, or else of the entry point's.
func chooseFile(files []archive.File, wanted, entry string) (string, error) {
	if wanted != "" {
		if i := slices.IndexFunc(files, func(f archive.File) bool { return f.Name == path.Clean(wanted) }); i >= 0 {
			return files[i].Path, nil
		}
		return "", fmt.Errorf("the function's code has no file %s", wanted)
	}
	scripts := slices.DeleteFunc(slices.Clone(files), func(f archive.File) bool { return runtimes.ForFiles([]string{path.Ext(f.Name)}) == nil })
	module := strings.TrimSuffix(entry, path.Ext(entry))
	for _, stem := range []string{entry, module, strings.ReplaceAll(module, ".", "/"), "index", "main"} {
		if i := slices.IndexFunc(scripts, func(f archive.File) bool { return strings.TrimSuffix(f.Name, path.Ext(f.Name)) == stem }); i >= 0 {
			return scripts[i].Path, nil
		}
	}
	if len(scripts) == 1 {
		return scripts[0].Path, nil
	}
	return "", usagef("the function's code has several files; choose one with --file")
}

// runEditor lets the user edit a file, and reports whether it changed.
func runEditor(file string) (changed bool, err error) {
	before, err := os.ReadFile(file)
	if err != nil {
		return false, err
	}
	// The variable may hold arguments, so a shell reads it. The file's name is
	// passed apart, and stays text.
	editor := cmp.Or(os.Getenv("EDITOR"), os.Getenv("VISUAL"), "vi")
	cmd := exec.Command("sh", "-c", editor+` "$1"`, "sh", file)
	if runtime.GOOS == "windows" {
		editor = cmp.Or(os.Getenv("EDITOR"), "notepad")
		cmd = exec.Command(editor, file)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err = cmd.Run(); err != nil {
		err = fmt.Errorf("the editor (%s) failed, so nothing was uploaded: %w; set EDITOR to choose another", editor, err)
	}
	after, readErr := os.ReadFile(file)
	return readErr == nil && !bytes.Equal(before, after), cmp.Or(err, readErr)
}

func (a *app) checkIn(ctx context.Context, c checkout, fn *v1.Function, edited *v1.Package) error {
	var result code
	var err error
	if c.tree == "" {
		result, err = codeOfFile(c.file, kind.CodeOf(edited).Filename)
	} else {
		var files []archive.File
		if files, err = archive.Collect(c.tree, "", func(f archive.File, _ bool) bool { return strings.HasSuffix(f.Name, path.Base(c.file)+"~") }); err == nil {
			result, err = codeOfFiles(files)
		}
	}
	if err != nil {
		return err
	}
	defer result.discard()
	if err := a.deliver(ctx, a.namespace, result); err != nil {
		return err
	}
	_, err = update(ctx, a, edited.Name, func(pkg *v1.Package) error {
		if pkg.UID != edited.UID || pkg.Generation != edited.Generation {
			return fmt.Errorf("%s was changed while you edited it", title(pkg))
		}
		*kind.CodeOf(pkg) = result.Archive
		return nil
	})
	if err != nil {
		return err
	}
	return a.settleRelease(ctx, fn, false)
}
