//go:build !cluster

package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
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
	pages, err := filepath.Glob("../../docs/*.md")
	stoketest.Must(t, err)
	return append([]string{"../../README.md"}, pages...)
}

// readProse returns a page's text without its code blocks.
func readProse(t *testing.T, page string) string {
	return fencedBlock.ReplaceAllString(harness.ReadFile(t, page), "")
}

// headingAnchors returns the anchors that GitHub generates for a page's headings.
func headingAnchors(t *testing.T, page string) (found []string) {
	for _, heading := range headingLine.FindAllStringSubmatch(readProse(t, page), -1) {
		found = append(found, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return found
}

func TestDocsLinksResolve(t *testing.T) {
	t.Parallel()
	for _, page := range append(docPages(t), "../../CONTRIBUTING.md") {
		for _, link := range linkTarget.FindAllStringSubmatch(inlineCode.ReplaceAllString(readProse(t, page), ""), -1) {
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
				continue
			}
			if anchor != "" && !slices.Contains(headingAnchors(t, target), anchor) {
				t.Errorf("%s links to %s, which is not a heading", page, link[1])
			}
		}
	}
}
