package command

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
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/condition"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// AddNameFlag lets a command take its object's name either as --name or as an argument.
// It returns a function that returns the name, or "" if no name was given.
func AddNameFlag(cmd *cobra.Command, noun string) func(args []string) (string, error) {
	flag := cmd.Flags().String("name", "", "the "+noun+"'s name, which may also be given as an argument")
	cmd.Args = MaxArgs(1)
	return func(args []string) (string, error) {
		if len(args) == 0 {
			return *flag, nil
		}
		if *flag != "" && *flag != args[0] {
			return "", Usagef("two names were given, %q and %q", *flag, args[0])
		}
		return args[0], nil
	}
}

// MissingNameError returns the usage error for a command that was given no name.
func MissingNameError(noun string) error {
	return Usagef("give the %s's name, as an argument or with --name", noun)
}

// RunWithName makes cmd require the name of an object of type T, connect to the server, and call do. It returns cmd.
func RunWithName[T v1.Object](a *App, cmd *cobra.Command, do func(ctx context.Context, name string) error) *cobra.Command {
	noun := kind.For[T]().Noun
	nameOf := AddNameFlag(cmd, noun)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := nameOf(args)
		if err != nil {
			return err
		}
		if name == "" {
			return MissingNameError(noun)
		}
		return a.RunConnected(func(ctx context.Context, _ []string) error { return do(ctx, name) })(cmd, args)
	}
	takesNewName := cmd.Name() == "create" || cmd.Name() == "run-container"
	if !takesNewName {
		cmd.ValidArgsFunction = CompleteNames[T](a)
		_ = cmd.RegisterFlagCompletionFunc("name", cmd.ValidArgsFunction)
	}
	return cmd
}

// RunWithObject is like [RunWithName], but fetches the named object and passes it to do.
func RunWithObject[T v1.Object](a *App, cmd *cobra.Command, do func(context.Context, T) error) *cobra.Command {
	return RunWithName[T](a, cmd, func(ctx context.Context, name string) error {
		obj, err := Get[T](ctx, a, name)
		if err != nil {
			return err
		}
		return do(ctx, obj)
	})
}

// CompleteNames returns a shell completion function that offers the names of the objects of type T.
func CompleteNames[T v1.Object](a *App) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if a.Connect(cmd.Context()) == nil {
			objects, _ := remote.List[T](cmd.Context(), a.Session(), a.Namespace) // After an error, no names are offered.
			for _, obj := range objects {
				names = append(names, obj.GetName())
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// WithCommonColumns returns a kind's columns, surrounded by the columns that all kinds have.
// The NAMESPACE column is shown only with -o wide, unless showNamespace is true.
func WithCommonColumns[T v1.Object](kindColumns []Column[T], showNamespace bool) []Column[T] {
	return slices.Concat([]Column[T]{
		NewColumn("NAMESPACE", func(obj T) any { return obj.GetNamespace() }).WideUnless(showNamespace),
		NewColumn("NAME", func(obj T) any { return obj.GetName() }),
	}, kindColumns, []Column[T]{
		NewColumn("STATUS", func(obj T) any { return condition.Overall(obj).Reason }),
		NewColumn("AGE", func(obj T) any { return FormatAge(obj.GetCreationTimestamp().Time) }),
		NewWideColumn("MESSAGE", func(obj T) any { return condition.Overall(obj).Message }),
	})
}

// NewList returns the list command for a kind. If filter is not nil, it selects which of the listed objects are printed.
func NewList[T v1.Object](a *App, columns []Column[T], filter func(ctx context.Context, namespace string, found []T) ([]T, error)) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List " + kind.For[T]().Nouns(),
		Example: Example[T]("list -A -o wide"),
		Args:    MaxArgs(0),
	}
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "list objects in every namespace")
	selector := cmd.Flags().StringP("selector", "l", "", "list only objects whose labels match a selector, such as team=web")
	output := AddFormatFlag(cmd)
	cmd.RunE = a.RunConnected(func(ctx context.Context, _ []string) error {
		namespace := a.Namespace
		if *all {
			namespace = client.AllNamespaces
		}
		found, err := client.In[T](a.Client, namespace).List(ctx, client.ListOptions{LabelSelector: *selector})
		if err == nil && filter != nil {
			found.Items, err = filter(ctx, namespace, found.Items)
		}
		if err != nil {
			return err
		}
		return PrintList(a.Out, output, found.Items, WithCommonColumns(columns, *all))
	})
	return cmd
}

// NewGet returns a command, named verb, that prints one object.
func NewGet[T v1.Object](a *App, verb string, columns []Column[T]) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb + " NAME",
		Short:   "Show one " + kind.For[T]().Noun,
		Example: Example[T](verb + " NAME -o yaml"),
	}
	output := AddFormatFlag(cmd)
	return RunWithObject(a, cmd, func(_ context.Context, obj T) error { return PrintObject(a.Out, output, obj, columns) })
}

// PrintObject prints an object as JSON or YAML, or as one line for each column, wide columns included.
func PrintObject[T v1.Object](w io.Writer, output *Format, obj T, columns []Column[T]) error {
	if output.IsStructured() {
		return output.Encode(w, obj)
	}
	var fields []Field
	for _, column := range WithCommonColumns(columns, true) {
		label := column.heading[:1] + strings.ToLower(strings.ReplaceAll(column.heading[1:], "_", " "))
		fields = append(fields, NewField(label, fmt.Sprint(column.cell(obj))))
	}
	annotations := maps.Clone(obj.GetAnnotations())
	// kubectl keeps a copy of the whole object in this annotation, including a Secret's values.
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	fields = append(fields, NewField("Labels", FormatPairs(obj.GetLabels())), NewField("Annotations", FormatPairs(annotations)))
	return PrintFields(w, fields...)
}

// FormatPairs returns a map as sorted lines of KEY=VALUE.
func FormatPairs(m map[string]string) string {
	var lines []string
	for key, value := range m {
		lines = append(lines, key+"="+value)
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// NewDelete returns the delete command for a kind. The command deletes the named object.
// If no name is given and selectObjects is not nil, the command deletes the objects that selectObjects returns.
func NewDelete[T v1.Object](a *App, selectObjects func(context.Context) ([]T, error)) *cobra.Command {
	noun := kind.For[T]().Noun
	cmd := &cobra.Command{
		Use:               "delete NAME",
		Short:             "Delete one " + noun,
		Example:           Example[T]("delete NAME"),
		ValidArgsFunction: CompleteNames[T](a),
	}
	nameOf := AddNameFlag(cmd, noun)
	var opts client.DeleteOptions
	cmd.Flags().BoolVarP(&opts.Force, "force", "f", false, "delete the object even if it is in use")
	ignoreMissing := cmd.Flags().Bool("ignorenotfound", false, "succeed if the object does not exist")

	findTargets := func(ctx context.Context, args []string) ([]T, error) {
		name, err := nameOf(args)
		switch {
		case err != nil:
			return nil, err
		case name != "":
			obj, err := Get[T](ctx, a, name)
			return []T{obj}, err
		case selectObjects != nil:
			if objects, err := selectObjects(ctx); !errors.Is(err, ErrNoSelection) {
				return objects, err
			}
		}
		return nil, MissingNameError(noun)
	}
	cmd.RunE = a.RunConnected(func(ctx context.Context, args []string) error {
		objects, err := findTargets(ctx, args)
		for i := 0; err == nil && i < len(objects); i++ {
			err = a.Session().Delete(ctx, objects[i], opts)
		}
		if *ignoreMissing && apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	return cmd
}

// ErrNoSelection is returned by the selectObjects function of [NewDelete] if no flag selects objects to delete.
var ErrNoSelection = errors.New("nothing was chosen")

// NewWait returns the wait command for a kind.
func NewWait[T v1.Object](a *App) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "wait NAME",
		Short:   "Wait for a condition, up to --timeout",
		Example: Example[T]("wait NAME --for condition=Ready --timeout 30s"),
	}
	goal := cmd.Flags().String("for", "condition=Ready", "the condition to wait for: condition=TYPE, or condition=TYPE=False")
	return RunWithName[T](a, cmd, func(ctx context.Context, name string) error {
		parts := append(strings.Split(*goal, "="), "True") // The status defaults to True.
		known := []string{v1.ConditionReady, v1.ConditionHealthy, v1.ConditionAdmitted}
		i := slices.IndexFunc(known, func(c string) bool { return strings.EqualFold(c, parts[1]) })
		if parts[0] != "condition" || i < 0 {
			return Usagef("--for takes condition=TYPE, where TYPE is one of %s", strings.Join(known, ", "))
		}
		ctx, cancel := context.WithTimeout(ctx, a.Timeout)
		defer cancel()
		last := condition.Progressing("the server did not answer")
		obj, err := client.In[T](a.Client, a.Namespace).Await(ctx, name, func(obj T) bool {
			last = condition.Of(obj, known[i])
			return strings.EqualFold(string(last.Status), parts[2])
		})
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%s %s did not reach %s within %v: %s", kind.For[T]().Noun, name, *goal, a.Timeout, DescribeState(last))
		}
		if err != nil {
			return remote.AddAdvice(err, kind.For[T](), a.Namespace, name)
		}
		a.Notef("%s reached %s", kind.Title(obj), *goal)
		return nil
	})
}

var instanceColumns = []Column[v1.Instance]{
	NewColumn("NAME", func(instance v1.Instance) any { return instance.Name }),
	NewColumn("STATE", func(instance v1.Instance) any { return instance.State }),
	NewColumn("VERSION", func(instance v1.Instance) any { return instance.Version }),
	NewWideColumn("ENV", func(instance v1.Instance) any { return instance.Environment }),
	NewColumn("PID", func(instance v1.Instance) any { return strings.TrimPrefix(strconv.Itoa(instance.PID), "0") }),
	NewWideColumn("MEMORY", func(instance v1.Instance) any {
		return strings.TrimPrefix(fmt.Sprint(instance.Memory>>20, "MiB"), "0MiB")
	}),
	NewColumn("AGE", func(instance v1.Instance) any { return FormatAge(instance.Started) }),
}

// NewPods returns a command that lists the instances of a function or an environment.
func NewPods[T v1.Object](a *App, short string, optionsFor func(name string) client.InstanceOptions) *cobra.Command {
	cmd := &cobra.Command{Use: "pods NAME", Aliases: []string{"pod", "po"}, Short: short, Example: Example[T]("pods NAME")}
	output := AddFormatFlag(cmd)
	return RunWithObject(a, cmd, func(ctx context.Context, obj T) error {
		instances, err := a.Client.Instances(ctx, a.Namespace, optionsFor(obj.GetName()))
		if err != nil {
			return err
		}
		return PrintList(a.Out, output, instances, instanceColumns)
	})
}

// Example returns a help example for a command of T's kind. It replaces NAME in arguments with the kind's sample name.
func Example[T v1.Object](arguments string) string {
	k := kind.For[T]()
	return "  stoke " + k.Command + " " + strings.Replace(arguments, "NAME", k.SampleName, 1)
}

// ErrNothingToUpdate is the usage error for an update command that was given no flags.
var ErrNothingToUpdate = Usagef("nothing to update: give a flag for what should change")
