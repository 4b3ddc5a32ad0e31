package runtimes

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEveryRuntimesImagesAreBuiltAndInstalled(t *testing.T) {
	var images []string
	for _, runtime := range All {
		images = append(images, runtime.Image())
		if runtime.Compiled {
			images = append(images, runtime.BuilderImage())
		}
	}
	for _, list := range []struct{ file, linePattern string }{
		{"tools/images/recipe.go", `case ".*":`},
		{"images.mk", `image_targets := .*`},
		{"deploy/chart/templates/control.yaml", `range list .*`},
	} {
		content, err := os.ReadFile("../" + list.file)
		if err != nil {
			t.Fatal(err)
		}
		lines := regexp.MustCompile(list.linePattern).FindAllString(string(content), -1)
		words := regexp.MustCompile(`[\w-]+`).FindAllString(strings.Join(lines, "\n"), -1)
		for _, image := range images {
			if !slices.Contains(words, image) {
				t.Errorf("add the image %s to %s", image, list.file)
			}
		}
	}
}
