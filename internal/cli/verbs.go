package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// This file holds the commands that are the same for every kind.

// nameFlag lets a command take its object's name as --name or as an argument.
// The function that it returns gives the name, or "" if there is none.
func nameFlag(cmd *cobra.Command, noun string) func(args []string) (string, error) {
	flag := cmd.Flags().String("name", "", "the "+noun+"'s name, which may also be given as an argument")
	cmd.Args = atMost(1)
	return func(args []string) (string, error) {
		if len(args) == 0 {
			return *flag, nil
		}
		if *flag != "" && *flag != args[0] {
			return "", usagef("two names were given, %q and %q", *flag, args[0])
		}
		return args[0], nil
	}
}

func errNoName(noun string) error {
	return usagef("give the %s's name, as an argument or with --name", noun)
}

// runNamed makes cmd act on one object of type T, whose name it requires.
func runNamed[T v1.Object](a *app, cmd *cobra.Command, do func(ctx context.Context, name string) error) *cobra.Command {
	noun := kind.For[T]().Noun
	nameOf := nameFlag(cmd, noun)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := nameOf(args)
		if err != nil {
			return err
		} else if name == "" {
			return errNoName(noun)
		}
		return a.run(func(ctx context.Context, _ []string) error { return do(ctx, name) })(cmd, args)
	}
	if cmd.Name() != "create" && cmd.Name() != "run-container" {
		cmd.ValidArgsFunction = completeNames[T](a)
		_ = cmd.RegisterFlagCompletionFunc("name", cmd.ValidArgsFunction)
	}
	return cmd
}

// runOn is runNamed for a command that starts from the stored object.
func runOn[T v1.Object](a *app, cmd *cobra.Command, do func(context.Context, T) error) *cobra.Command {
	return runNamed[T](a, cmd, func(ctx context.Context, name string) error {
		obj, err := get[T](ctx, a, name)
		if err != nil {
			return err
		}
		return do(ctx, obj)
	})
}

func completeNames[T v1.Object](a *app) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if a.connect(cmd.Context()) == nil {
			objects, _ := list[T](cmd.Context(), a, a.namespace) // without a server there is nothing to offer
			for _, obj := range objects {
				names = append(names, obj.GetName())
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// withCommonColumns puts a kind's own columns among those that all kinds have.
func withCommonColumns[T v1.Object](own []column[T], namespaces bool) []column[T] {
	return slices.Concat([]column[T]{
		{"NAMESPACE", !namespaces, func(obj T) any { return obj.GetNamespace() }},
		{"NAME", false, func(obj T) any { return obj.GetName() }},
	}, own, []column[T]{
		{"STATUS", false, func(obj T) any { return standing(obj).Reason }},
		{"AGE", false, func(obj T) any { return age(obj.GetCreationTimestamp().Time) }},
		{"MESSAGE", true, func(obj T) any { return standing(obj).Message }},
	})
}

// listCommand lists a kind. narrow, if set, chooses among what was found.
func listCommand[T v1.Object](a *app, columns []column[T], narrow func(ctx context.Context, namespace string, found []T) ([]T, error)) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List " + kind.For[T]().Nouns(), Example: example[T]("list -A -o wide"), Args: atMost(0)}
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "list every namespace")
	selector := cmd.Flags().StringP("selector", "l", "", "list only those whose labels match, such as team=web")
	output := formatFlag(cmd)
	cmd.RunE = a.run(func(ctx context.Context, _ []string) error {
		namespace := a.namespace
		if *all {
			namespace = client.AllNamespaces
		}
		found, err := client.In[T](a.client, namespace).List(ctx, client.ListOptions{LabelSelector: *selector})
		if err == nil && narrow != nil {
			found.Items, err = narrow(ctx, namespace, found.Items)
		}
		if err != nil {
			return err
		}
		return printList(a.out, output, found.Items, withCommonColumns(columns, *all))
	})
	return cmd
}

func getCommand[T v1.Object](a *app, verb string, columns []column[T]) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NAME", Short: "Show one " + kind.For[T]().Noun, Example: example[T](verb + " NAME -o yaml")}
	output := formatFlag(cmd)
	return runOn(a, cmd, func(_ context.Context, obj T) error { return printObject(a.out, output, obj, columns) })
}

func printObject[T v1.Object](w io.Writer, output *format, obj T, columns []column[T]) error {
	if output.structured() {
		return output.encode(w, obj)
	}
	var fields [][2]string
	for _, c := range withCommonColumns(columns, true) {
		fields = append(fields, [2]string{c.heading[:1] + strings.ToLower(strings.ReplaceAll(c.heading[1:], "_", " ")), fmt.Sprint(c.cell(obj))})
	}
	annotations := maps.Clone(obj.GetAnnotations())
	delete(annotations, corev1.LastAppliedConfigAnnotation) // kubectl's copy of the whole, values and all
	return printFields(w, append(fields, [2]string{"Labels", pairs(obj.GetLabels())}, [2]string{"Annotations", pairs(annotations)})...)
}

func pairs(m map[string]string) string {
	var lines []string
	for key, value := range m {
		lines = append(lines, key+"="+value)
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// deleteCommand deletes the named object or, without a name, those that choose
// returns. remove, if set, replaces the plain deletion.
func deleteCommand[T v1.Object](a *app, choose func(context.Context) ([]T, error), remove func(context.Context, T, client.DeleteOptions) error) *cobra.Command {
	noun := kind.For[T]().Noun
	cmd := &cobra.Command{Use: "delete NAME", Short: "Delete one " + noun, Example: example[T]("delete NAME"), ValidArgsFunction: completeNames[T](a)}
	nameOf := nameFlag(cmd, noun)
	var opts client.DeleteOptions
	cmd.Flags().BoolVarP(&opts.Force, "force", "f", false, "delete it even if it is in use")
	ignoreMissing := cmd.Flags().Bool("ignorenotfound", false, "succeed if it does not exist")

	chosen := func(ctx context.Context, args []string) ([]T, error) {
		name, err := nameOf(args)
		switch {
		case err != nil:
			return nil, err
		case name != "":
			obj, err := get[T](ctx, a, name)
			return []T{obj}, err
		case choose != nil:
			if objects, err := choose(ctx); !errors.Is(err, errNoChoice) {
				return objects, err
			}
		}
		return nil, errNoName(noun)
	}
	cmd.RunE = a.run(func(ctx context.Context, args []string) error {
		objects, err := chosen(ctx, args)
		for i := 0; err == nil && i < len(objects); i++ {
			if remove != nil {
				err = remove(ctx, objects[i], opts)
			} else {
				err = a.delete(ctx, objects[i], opts)
			}
		}
		if *ignoreMissing && apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	return cmd
}

// errNoChoice says that no flag chose what to delete.
var errNoChoice = errors.New("nothing was chosen")

func (a *app) delete(ctx context.Context, obj v1.Object, opts client.DeleteOptions) error {
	err := a.client.Like(obj).Delete(ctx, obj.GetName(), opts)
	if err == nil {
		a.notef("%s deleted", title(obj))
	} else if apierrors.IsConflict(err) {
		return reworded{err, err.Error() + " with --force"}
	}
	return explain(err, kind.Of(obj), obj.GetNamespace(), obj.GetName())
}

func waitCommand[T v1.Object](a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "wait NAME", Short: "Wait for a condition, up to --timeout", Example: example[T]("wait NAME --for condition=Ready --timeout 30s")}
	goal := cmd.Flags().String("for", "condition=Ready", "condition=TYPE, or condition=TYPE=False")
	return runNamed[T](a, cmd, func(ctx context.Context, name string) error {
		parts := append(strings.Split(*goal, "="), "True")
		known := []string{v1.ConditionReady, v1.ConditionHealthy, v1.ConditionAdmitted}
		i := slices.IndexFunc(known, func(c string) bool { return strings.EqualFold(c, parts[1]) })
		if parts[0] != "condition" || i < 0 {
			return usagef("--for takes condition=TYPE, where TYPE is one of %s", strings.Join(known, ", "))
		}
		ctx, cancel := context.WithTimeout(ctx, a.timeout)
		defer cancel()
		last := condition.Progressing("the server did not answer")
		obj, err := client.In[T](a.client, a.namespace).Await(ctx, name, func(obj T) bool {
			last = condition.Of(obj, known[i])
			return strings.EqualFold(string(last.Status), parts[2])
		})
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s %s did not reach %s within %v: %s", kind.For[T]().Noun, name, *goal, a.timeout, describeState(last))
		} else if err != nil {
			return explain(err, kind.For[T](), a.namespace, name)
		}
		a.notef("%s reached %s", title(obj), *goal)
		return nil
	})
}

var instanceColumns = []column[v1.Instance]{
	{"NAME", false, func(in v1.Instance) any { return in.Name }},
	{"STATE", false, func(in v1.Instance) any { return in.State }},
	{"VERSION", false, func(in v1.Instance) any { return in.Version }},
	{"ENV", true, func(in v1.Instance) any { return in.Environment }},
	{"PID", false, func(in v1.Instance) any { return strings.TrimPrefix(strconv.Itoa(in.PID), "0") }},
	{"MEMORY", true, func(in v1.Instance) any { return strings.TrimPrefix(fmt.Sprint(in.Memory>>20, "MiB"), "0MiB") }},
	{"AGE", false, func(in v1.Instance) any { return age(in.Started) }},
}

// podsCommand lists the instances of a function or an environment.
func podsCommand[T v1.Object](a *app, short string, of func(name string) client.InstanceOptions) *cobra.Command {
	cmd := &cobra.Command{Use: "pods NAME", Aliases: []string{"pod", "po"}, Short: short, Example: example[T]("pods NAME")}
	output := formatFlag(cmd)
	return runOn(a, cmd, func(ctx context.Context, obj T) error {
		instances, err := a.client.Instances(ctx, a.namespace, of(obj.GetName()))
		if err != nil {
			return err
		}
		return printList(a.out, output, instances, instanceColumns)
	})
}
