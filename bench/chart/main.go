// Chart reads the benchmarks' output from stdin, and writes an SVG chart of each figure that has a target.
// It fails if a target was missed or a benchmark failed.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"html/template"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func main() {
	if err := run(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A figure is a measured value and its target. The target is an upper bound, unless IsMinimum is set.
type figure struct {
	Benchmark, Unit string
	Value, Target   float64
	IsMinimum       bool
}

// budgetUsed returns the fraction of the target's allowance that the value uses. A result over 1 means that the target is missed.
func (f figure) budgetUsed() float64 {
	if f.IsMinimum {
		return f.Target / f.Value
	}
	if f.Value == 0 {
		return 0 // the target may be 0 too
	}
	return f.Value / f.Target
}

func (f figure) Missed() bool { return f.budgetUsed() > 1 }

func (f figure) Width() int { return int(240 * min(f.budgetUsed(), 1.4)) }

func (f figure) String() string {
	bound := "at most"
	if f.IsMinimum {
		bound = "at least"
	}
	precision := 3
	if f.Value >= 1000 {
		precision = 6
	}
	return fmt.Sprintf("%.*g (%s %v)", precision, f.Value, bound, f.Target)
}

var resultLine = regexp.MustCompile(`^Benchmark(\S+?)(?:-\d+)?\s+\d+\s+(.*)`)

// parseFigures returns the figures with targets on one line of benchmark output.
// A target is a second metric, whose unit is the figure's unit followed by -most or -least.
func parseFigures(line string) (figures []figure) {
	match := resultLine.FindStringSubmatch(line)
	if match == nil {
		return nil
	}
	fields := strings.Fields(match[2])
	for i := 1; i < len(fields); i += 2 {
		for _, bound := range []string{"-most", "-least"} {
			if j := slices.Index(fields, fields[i]+bound); j > 0 {
				figures = append(figures, figure{
					Benchmark: match[1],
					Unit:      fields[i],
					Value:     parseNumber(fields[i-1]),
					Target:    parseNumber(fields[j-1]),
					IsMinimum: bound == "-least",
				})
			}
		}
	}
	return figures
}

func parseNumber(text string) float64 {
	n, _ := strconv.ParseFloat(text, 64) // package testing wrote the text, so it is a valid number
	return n
}

func run(in io.Reader, out io.Writer) error {
	var figures []figure
	var problems []error
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		figures = append(figures, parseFigures(lines.Text())...)
		if strings.Contains(lines.Text(), "--- FAIL") {
			problems = append(problems, errors.New(lines.Text()))
		}
	}
	if len(figures) == 0 {
		return errors.New("the input has no figure with a target")
	}
	for _, f := range figures {
		if f.Missed() {
			problems = append(problems, fmt.Errorf("missed: %s %s is %v", f.Benchmark, f.Unit, f))
		}
	}
	chartErr := chart.Execute(out, figures)
	problems = append(problems, lines.Err(), chartErr)
	return errors.Join(problems...)
}

var chart = template.Must(template.New("").Funcs(template.FuncMap{"y": func(row int) int { return 44 + 22*row }}).Parse(
	`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {{y (len .)}}" font-family="system-ui, sans-serif" font-size="13" fill="#1f2933" role="img">
<title>How much of what each target allows is used</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="20" font-weight="600">Each figure against its target. Shorter is better.</text>
<text x="520" y="20" text-anchor="middle">target</text>
{{- range $row, $f := .}}
<g transform="translate(0 {{y $row}})"><text x="12">{{.Benchmark}}</text><text x="272" text-anchor="end" fill="#616e7c">{{.Unit}}</text>
<rect x="280" y="-12" width="{{.Width}}" height="15" rx="2" fill="{{if .Missed}}#d1491f{{else}}#2f8f6b{{end}}"/><text x="628">{{.}}</text></g>
{{- end}}
<line x1="520" x2="520" y1="26" y2="100%" stroke="#1f2933" stroke-dasharray="3 3"/>
</svg>
`))
