package cli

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
	"github.com/stokefn/stoke/internal/project/spec"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// valuesCommands are those of Secrets, or of ConfigMaps.
func valuesCommands[T v1.Object](a *app) *cobra.Command {
	k := kind.For[T]()
	columns := []column[T]{{"KEYS", false, func(obj T) any { return strings.Join(slices.Sorted(maps.Keys(kind.Values(obj))), ",") }}}
	aliases := map[*kind.Kind][]string{kind.Secret: {"secrets"}, kind.ConfigMap: {"cm", "configmaps"}}[k]
	return group(k.Noun, "Manage the "+k.Name+"s that functions read", aliases,
		a.draftable(createValues[T](a)), updateValues[T](a), getValues(a, columns), listCommand(a, columns, nil), deleteCommand[T](a, nil, nil))
}

func valueSettings[T v1.Object](cmd *cobra.Command) *settings[T] {
	s := newSettings[T](cmd.Flags())
	stdin := sync.OnceValues(func() ([]byte, error) { return io.ReadAll(cmd.InOrStdin()) }) // an update may be tried again
	from := func(flag, usage string, read func(arg string) (map[string][]byte, error)) {
		s.list(flag, "", usage+" (repeatable)", func(obj T, args []string) error {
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
	from("from-env-file", "the variables of a .env file", readDotenv)
	from("from-file", "a file or each file of a directory, by its name; or KEY=FILE, where - is stdin", func(arg string) (map[string][]byte, error) {
		if key, ok := strings.CutSuffix(arg, "=-"); ok {
			data, err := stdin()
			return map[string][]byte{key: data}, err
		}
		return readFiles(arg)
	})
	from("from-literal", "a value, as KEY=VALUE", func(arg string) (map[string][]byte, error) {
		key, value, ok := strings.Cut(arg, "=")
		if !ok {
			return nil, errors.New("want KEY=VALUE") // what was given may be the value
		}
		return map[string][]byte{key: []byte(value)}, nil
	})
	s.metadata()
	return s
}

func readDotenv(path string) (map[string][]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, pathError(err)
	}
	return spec.ReadDotenv(path, data)
}

func readFiles(arg string) (map[string][]byte, error) {
	paths := map[string]string{filepath.Base(arg): arg}
	if entries, err := os.ReadDir(arg); err == nil {
		clear(paths)
		for _, entry := range entries {
			if info, err := os.Stat(filepath.Join(arg, entry.Name())); err == nil && info.Mode().IsRegular() {
				paths[entry.Name()] = filepath.Join(arg, entry.Name())
			}
		}
	} else if key, path, ok := strings.Cut(arg, "="); ok {
		paths = map[string]string{key: path}
	}
	values := map[string][]byte{}
	for key, path := range paths {
		var err error
		if values[key], err = os.ReadFile(path); err != nil {
			return nil, pathError(err)
		}
	}
	return values, nil
}

func createValues[T v1.Object](a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Create a " + kind.For[T]().Name + " from literals, files and .env files",
		Example: example[T]("create db --from-literal user=shop --from-file ca.pem --from-env-file db.env"),
	}
	s := valueSettings[T](cmd)
	return runNamed[T](a, cmd, func(ctx context.Context, name string) error {
		obj := kind.For[T]().New().(T)
		obj.SetNamespace(a.namespace)
		obj.SetName(name)
		if err := s.apply(obj); err != nil {
			return err
		}
		return a.createAndSettle(ctx, obj)
	})
}

func updateValues[T v1.Object](a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "update NAME", Short: "Set or remove keys, and replace the instances that use them",
		Example: example[T]("update db --from-file ca.pem --remove old-ca.pem"),
	}
	s := valueSettings[T](cmd)
	s.list("remove", "", "a key to remove (repeatable)", func(obj T, keys []string) error {
		values := kind.Values(obj)
		for _, key := range splitCommas(keys) {
			if _, has := values[key]; !has {
				return fmt.Errorf("%s has no key %s", title(obj), key)
			}
			delete(values, key)
		}
		kind.SetValues(obj, values)
		return nil
	})
	return runNamed[T](a, cmd, func(ctx context.Context, name string) error {
		if !s.given() {
			return errNothingToUpdate
		}
		obj, err := update(ctx, a, name, s.apply)
		if err != nil {
			return err
		}
		return a.settleWithUsers(ctx, lenient, obj)
	})
}

func getValues[T v1.Object](a *app, columns []column[T]) *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Short: "Show one " + kind.For[T]().Name + "'s keys, or with --key or -o its values", Example: example[T]("get db --key ca.pem")}
	key, output := cmd.Flags().String("key", "", "print this key's value, and nothing else"), formatFlag(cmd)
	return runOn(a, cmd, func(_ context.Context, obj T) error {
		switch value, has := kind.Values(obj)[*key]; {
		case *key == "":
			return printObject(a.out, output, obj, columns)
		case !has:
			return fmt.Errorf("%s has no key %s", title(obj), *key)
		case obj.GetAnnotations()[v1.RedactedAnnotation] != "":
			return errors.New("a read-only token is not shown values")
		default:
			_, err := a.out.Write(value)
			return err
		}
	})
}
