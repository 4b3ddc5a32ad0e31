// Package secrets implements the secret and configmap commands.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/cli/command"
	"github.com/stokefn/stoke/internal/project"
	"github.com/stokefn/stoke/internal/project/dotenv"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// NewCommand returns the secret group or the configmap group, according to T.
func NewCommand[T v1.Object](a *command.App) *cobra.Command {
	k := kind.For[T]()
	columns := []command.Column[T]{command.NewColumn("KEYS", func(obj T) any { return strings.Join(slices.Sorted(maps.Keys(kind.Values(obj))), ",") })}
	aliases := map[*kind.Kind][]string{kind.Secret: {"secrets"}, kind.ConfigMap: {"cm", "configmaps"}}[k]
	return command.NewGroup(k.Noun, "Manage the "+k.Name+"s that functions read", aliases,
		a.WithDraftFlags(newCreateCommand[T](a)),
		newUpdateCommand[T](a),
		newGetCommand(a, columns),
		command.NewList(a, columns, nil),
		command.NewDelete[T](a, nil))
}

func addSettings[T v1.Object](cmd *cobra.Command) *command.Settings[T] {
	s := command.NewSettings[T](cmd.Flags())
	// An update may be retried, and stdin can be read only once.
	stdin := sync.OnceValues(func() ([]byte, error) { return io.ReadAll(cmd.InOrStdin()) })
	addSourceFlag := func(flag, usage string, read func(arg string) (map[string][]byte, error)) {
		s.List(flag, "", usage+" (repeatable)", func(obj T, args []string) error {
			values := kind.Values(obj)
			for _, arg := range args {
				more, err := read(arg)
				if err != nil {
					return err
				}
				maps.Copy(values, more)
			}
			kind.SetValues(obj, values)
			return nil
		})
	}
	addSourceFlag("from-env-file", "a .env file, whose variables become keys", dotenv.Read)
	addSourceFlag("from-file", "a file or a directory of files, with each file's name as its key; or KEY=FILE, where a FILE of - is stdin", func(arg string) (map[string][]byte, error) {
		if key, ok := strings.CutSuffix(arg, "=-"); ok {
			data, err := stdin()
			return map[string][]byte{key: data}, err
		}
		return readFiles(arg)
	})
	addSourceFlag("from-literal", "a value, as KEY=VALUE", func(arg string) (map[string][]byte, error) {
		key, value, ok := strings.Cut(arg, "=")
		if !ok {
			return nil, errors.New("want KEY=VALUE") // The argument may be a secret, so the error does not quote it.
		}
		return map[string][]byte{key: []byte(value)}, nil
	})
	s.AddMetadataFlags()
	return s
}

// readFiles returns the keys and values for one --from-file argument, which is a file, a directory or KEY=FILE.
func readFiles(arg string) (map[string][]byte, error) {
	values := map[string][]byte{}
	for key, path := range pathsByKey(arg) {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, project.ReadError(err)
		}
		values[key] = data
	}
	return values, nil
}

func pathsByKey(arg string) map[string]string {
	if entries, err := os.ReadDir(arg); err == nil {
		paths := map[string]string{}
		for _, entry := range entries {
			path := filepath.Join(arg, entry.Name())
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				paths[entry.Name()] = path
			}
		}
		return paths
	}
	if key, path, ok := strings.Cut(arg, "="); ok {
		return map[string]string{key: path}
	}
	return map[string]string{filepath.Base(arg): arg}
}

func newCreateCommand[T v1.Object](a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Create a " + kind.For[T]().Name + " from literals, files and .env files",
		Example: command.Example[T]("create db --from-literal user=shop --from-file ca.pem --from-env-file db.env"),
	}
	settings := addSettings[T](cmd)
	return command.RunWithName[T](a, cmd, func(ctx context.Context, name string) error {
		obj := kind.For[T]().New().(T)
		obj.SetNamespace(a.Namespace)
		obj.SetName(name)
		if err := settings.Apply(obj); err != nil {
			return err
		}
		return a.CreateAndAwait(ctx, obj)
	})
}

func newUpdateCommand[T v1.Object](a *command.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update NAME",
		Short:   "Set or remove keys, and replace the instances that use them",
		Example: command.Example[T]("update db --from-file ca.pem --remove old-ca.pem"),
	}
	settings := addSettings[T](cmd)
	settings.List("remove", "", "a key to remove (repeatable)", func(obj T, keys []string) error {
		values := kind.Values(obj)
		for _, key := range command.SplitCommas(keys) {
			if _, has := values[key]; !has {
				return fmt.Errorf("%s has no key %s", kind.Title(obj), key)
			}
			delete(values, key)
		}
		kind.SetValues(obj, values)
		return nil
	})
	return command.RunWithName[T](a, cmd, func(ctx context.Context, name string) error {
		if !settings.AnyGiven() {
			return command.ErrNothingToUpdate
		}
		obj, err := remote.Update(ctx, a.Session(), name, settings.Apply)
		if err != nil {
			return err
		}
		return a.Session().AwaitReadyWithUsers(ctx, remote.Lenient, obj)
	})
}

func newGetCommand[T v1.Object](a *command.App, columns []command.Column[T]) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "get NAME",
		Short:   "Show one " + kind.For[T]().Name + "'s keys, or its values with --key or -o",
		Example: command.Example[T]("get db --key ca.pem"),
	}
	key := cmd.Flags().String("key", "", "print this key's value, and nothing else")
	output := command.AddFormatFlag(cmd)
	return command.RunWithObject(a, cmd, func(_ context.Context, obj T) error {
		value, has := kind.Values(obj)[*key]
		switch {
		case *key == "":
			return command.PrintObject(a.Out, output, obj, columns)
		case !has:
			return fmt.Errorf("%s has no key %s", kind.Title(obj), *key)
		case obj.GetAnnotations()[v1.RedactedAnnotation] != "":
			return errors.New("a read-only token cannot read values; use a token with full access")
		default:
			_, err := a.Out.Write(value)
			return err
		}
	})
}
