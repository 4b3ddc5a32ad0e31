package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/condition"
)

// A format is the value of -o.
type format string

var formats = []string{"wide", "json", "yaml"}

func formatFlag(cmd *cobra.Command) *format {
	f := new(format)
	cmd.Flags().VarP(f, "output", "o", "wide, json or yaml")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return f
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(formats, text) {
		return fmt.Errorf("want one of %s", strings.Join(formats, ", "))
	}
	*f = format(text)
	return nil
}

func (f *format) structured() bool { return *f == "json" || *f == "yaml" }

func (f *format) encode(w io.Writer, value any) error {
	if *f == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	data, err := yaml.Marshal(value)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

// A column is part of a table of T. A wide one is shown only with -o wide.
type column[T any] struct {
	heading string
	wide    bool
	cell    func(T) any
}

func printList[T any](w io.Writer, f *format, items []T, columns []column[T]) error {
	if f.structured() {
		return f.encode(w, map[string][]T{"items": append([]T{}, items...)})
	}
	columns = slices.DeleteFunc(slices.Clone(columns), func(c column[T]) bool { return c.wide && *f != "wide" })
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	row := func(cell func(column[T]) string) {
		cells := make([]string, len(columns))
		for i, c := range columns {
			cells[i] = cmp.Or(cell(c), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row(func(c column[T]) string { return c.heading })
	for _, item := range items {
		row(func(c column[T]) string {
			return strings.Join(strings.Fields(printable(fmt.Sprint(c.cell(item)))), " ")
		})
	}
	return table.Flush()
}

// printFields prints labels and values in two columns, leaving out empty values.
func printFields(w io.Writer, fields ...[2]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, field := range fields {
		if field[1] != "" {
			fmt.Fprintf(table, "%s:\t%s\n", field[0], strings.ReplaceAll(strings.ReplaceAll(printable(field[1]), "\t", " "), "\n", "\n\t"))
		}
	}
	return table.Flush()
}

// printable keeps text that others wrote from acting on the terminal.
func printable(text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) && c != '\n' && c != '\t' {
			return unicode.ReplacementChar
		}
		return c
	}, text)
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func age(since time.Time) string { return duration.HumanDuration(time.Since(since)) }

// ago and instant show a time, unless it is zero.
func ago(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return age(t) + " ago"
}

func instant(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

// standing is the most telling of an object's conditions.
func standing(obj v1.Object) condition.State {
	ready := condition.Ready(obj)
	for _, conditionType := range []string{v1.ConditionHealthy, v1.ConditionExposed} {
		if other := condition.Of(obj, conditionType); ready.IsTrue() && other.IsFalse() {
			return other
		}
	}
	return ready
}

func describeState(state condition.State) string {
	if state.Message == "" {
		return state.Reason
	}
	return state.Reason + ": " + state.Message
}
