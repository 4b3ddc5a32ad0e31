package command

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
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"github.com/stokefn/stoke/internal/resource/condition"
)

// A Format is the value of the -o flag: "wide", "json", "yaml", or "" for the default table.
type Format string

var formats = []string{"wide", "json", "yaml"}

// AddFormatFlag adds the -o flag to a command.
func AddFormatFlag(cmd *cobra.Command) *Format {
	f := new(Format)
	cmd.Flags().VarP(f, "output", "o", "wide, json or yaml")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return f
}

// String returns the flag's value.
func (f *Format) String() string { return string(*f) }

// Type returns the placeholder for the flag's value in help.
func (f *Format) Type() string { return "format" }

// Set parses the flag's value, in any letter case.
func (f *Format) Set(text string) error {
	text = strings.ToLower(text)
	if !slices.Contains(formats, text) {
		return fmt.Errorf("want one of %s", strings.Join(formats, ", "))
	}
	*f = Format(text)
	return nil
}

// IsStructured reports whether the format is JSON or YAML.
func (f *Format) IsStructured() bool { return *f == "json" || *f == "yaml" }

// Encode writes a value as JSON if the format is "json", and otherwise as YAML.
func (f *Format) Encode(w io.Writer, value any) error {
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

// A Column is a column of a table whose rows have type T.
type Column[T any] struct {
	heading string
	isWide  bool
	cell    func(T) any
}

// NewColumn returns a column that is always shown.
func NewColumn[T any](heading string, cell func(T) any) Column[T] {
	return Column[T]{heading: heading, cell: cell}
}

// NewWideColumn returns a column that is shown only with -o wide.
func NewWideColumn[T any](heading string, cell func(T) any) Column[T] {
	return Column[T]{heading: heading, isWide: true, cell: cell}
}

// WideUnless returns a copy of the column that is shown only with -o wide, unless alwaysShow is true.
func (c Column[T]) WideUnless(alwaysShow bool) Column[T] {
	c.isWide = !alwaysShow
	return c
}

// PrintList prints items as a table, or as the "items" field of a JSON or YAML object.
func PrintList[T any](w io.Writer, format *Format, items []T, columns []Column[T]) error {
	if format.IsStructured() {
		return format.Encode(w, map[string][]T{"items": append([]T{}, items...)})
	}
	columns = slices.DeleteFunc(slices.Clone(columns), func(c Column[T]) bool { return c.isWide && *format != "wide" })
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	printRow := func(cell func(Column[T]) string) {
		cells := make([]string, len(columns))
		for i, c := range columns {
			cells[i] = cmp.Or(cell(c), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	printRow(func(c Column[T]) string { return c.heading })
	for _, item := range items {
		printRow(func(c Column[T]) string {
			return strings.Join(strings.Fields(Printable(fmt.Sprint(c.cell(item)))), " ")
		})
	}
	return table.Flush()
}

// PrintFields prints labels and values in two columns. It leaves out fields whose value is empty.
func PrintFields(w io.Writer, fields ...Field) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	alignLines := strings.NewReplacer("\t", " ", "\n", "\n\t")
	for _, field := range fields {
		if field.value != "" {
			fmt.Fprintf(table, "%s:\t%s\n", field.label, alignLines.Replace(Printable(field.value)))
		}
	}
	return table.Flush()
}

// Printable replaces control characters other than newline and tab, so that untrusted text cannot control the terminal.
func Printable(text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) && c != '\n' && c != '\t' {
			return unicode.ReplacementChar
		}
		return c
	}, text)
}

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// FormatAge returns how long ago a time was, such as "5m".
func FormatAge(since time.Time) string { return duration.HumanDuration(time.Since(since)) }

// FormatAgo returns text such as "5m ago", or "" for the zero time.
func FormatAgo(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return FormatAge(t) + " ago"
}

// FormatTime returns a time as RFC 3339 in the local zone, or "" for the zero time.
func FormatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

// DescribeState returns a condition's reason, followed by its message if it has one.
func DescribeState(state condition.State) string {
	if state.Message == "" {
		return state.Reason
	}
	return state.Reason + ": " + state.Message
}

// Excerpt returns the first maxRunes characters of a body, or "(not text)" if they are not valid UTF-8.
func Excerpt(body []byte, maxRunes int) string {
	text := fmt.Sprintf("%.*s", maxRunes, body)
	if !utf8.ValidString(text) {
		return "(not text)"
	}
	if len(text) < len(body) {
		return text + "…"
	}
	return text
}

// A Field is a label and a value for [PrintFields].
type Field struct{ label, value string }

// NewField returns one "Label: value" entry of a detailed view. The value may have several lines.
func NewField(label, value string) Field { return Field{label: label, value: value} }
