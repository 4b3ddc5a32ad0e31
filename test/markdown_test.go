//go:build !cluster

package test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	inlineCode  = regexp.MustCompile("`([^`]+)`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingLine = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// docPages returns the paths of the README and the pages under docs.
func docPages(t *testing.T) []string {
	pages, err := filepath.Glob("../docs/*.md")
	stoketest.Must(t, err)
	return append([]string{"../README.md"}, pages...)
}

// prose returns a page without its blocks of code.
func prose(t *testing.T, page string) string {
	return fencedBlock.ReplaceAllString(readFile(t, page), "")
}

// anchors returns those that GitHub gives a page's headings.
func anchors(t *testing.T, page string) (found []string) {
	for _, heading := range headingLine.FindAllStringSubmatch(prose(t, page), -1) {
		found = append(found, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return found
}

func TestDocsLinksResolve(t *testing.T) {
	t.Parallel()
	for _, page := range append(docPages(t), "../CONTRIBUTING.md") {
		for _, link := range linkTarget.FindAllStringSubmatch(inlineCode.ReplaceAllString(prose(t, page), ""), -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(link[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, link[1])
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, which is no heading", page, link[1])
			}
		}
	}
}
