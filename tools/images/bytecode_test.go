package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestPythonFilesWithoutBytecodeAreCompiled(t *testing.T) {
	output, err := exec.Command("python3", "-c", "import sys; print('%d.%d' % sys.version_info[:2], end='')").Output()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("python3 is missing")
	}
	check(err)
	standard := "usr/lib/python" + string(output)
	suffix := ".cpython-" + strings.ReplaceAll(string(output), ".", "") + ".pyc"
	setUpWorkDir(t)
	for _, file := range []string{"os.py", "done.py", "__pycache__/done" + suffix, "test/test_os.py"} {
		writeFile("root/"+standard+"/"+file, []byte("names = {'a', 'b'}"))
	}
	writeFile("site/broken.py", []byte("{% if %}"))
	writeTar("base.tar", "root")

	const args = "-base base.tar -python python3 -dir src -libraries site python-env agent main"
	image, digest := build(t, args)
	_, text := readImage(image)
	var compiled []string
	for name, content := range text {
		if strings.HasSuffix(name, suffix) && !strings.HasPrefix(content, "names") {
			compiled = append(compiled, name)
		}
	}
	slices.Sort(compiled)
	wantEqual(t, "the compiled files", compiled, []string{"libraries/flask/__pycache__/app" + suffix, standard + "/__pycache__/os" + suffix})
	_, digestAgain := build(t, args)
	wantEqual(t, "the digest of a second build", digestAgain, digest)

	writeDockerArchive("other.tar")
	wantError(t, "-base other.tar -python python3 -dir src python-env agent main", "the base image has no Python")
	wantError(t, "-base base.tar -python missing -dir src python-env agent main", "install missing")
}
