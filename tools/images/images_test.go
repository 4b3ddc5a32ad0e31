package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func write(file string, content []byte) {
	check(os.MkdirAll(filepath.Dir(file), 0o700))
	check(os.WriteFile(file, content, 0o600))
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// enter moves to a new directory with files to make images of, and with no Docker credentials.
func enter(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("HOME", dir)
	t.Setenv("DOCKER_CONFIG", dir)
	write("config.json", []byte("{}"))
	for _, file := range []string{"program", "agent", "src/main", "src/lib/util", "src/unlisted", "site/flask/app.py"} {
		write(file, []byte(file))
	}
	write("site/flask/py.typed", nil)
}

// serve starts a registry, and returns its address. With a password, it demands it.
func serve(t *testing.T, password string) string {
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, got, _ := r.BasicAuth(); got != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// build runs the command, for arm64 unless told otherwise, and returns the image that it saved and its digest.
func build(t *testing.T, args string) (v1.Image, string) {
	t.Helper()
	var stdout strings.Builder
	if err := run(t.Context(), strings.Fields("-arch arm64 -out out "+args), &stdout); err != nil {
		t.Fatal(err)
	}
	ref, file, _ := strings.Cut(strings.TrimSpace(stdout.String()), " ")
	tag, digest, _ := strings.Cut(ref, "@")
	image := must(tarball.ImageFromPath(file, new(must(name.NewTag(tag)))))
	check(validate.Image(image))
	return image, digest
}

func wantError(t *testing.T, args, want string) {
	t.Helper()
	if err := run(t.Context(), strings.Fields("-arch arm64 -out failed "+args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", args, err, want)
	}
}

// contents returns an image's entries, as "MODE NAME" in the order of its layers, and its files' text.
func contents(image v1.Image) (entries []string, text map[string]string) {
	text = map[string]string{}
	for _, layer := range must(image.Layers()) {
		archive := must(layer.Uncompressed())
		r := tar.NewReader(archive)
		for header, err := r.Next(); err != io.EOF; header, err = r.Next() {
			check(err)
			entries = append(entries, fmt.Sprintf("%o %s", header.Mode, header.Name))
			text[header.Name] = string(must(io.ReadAll(r)))
		}
		check(archive.Close())
	}
	return entries, text
}

// base returns an OCI image whose /etc/arch holds its architecture.
func base(arch string) v1.Image {
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image = must(mutate.ConfigFile(image, &v1.ConfigFile{OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{
		Entrypoint: []string{"init"}, Cmd: []string{"sh"}, User: "root", WorkingDir: "/root",
		Env: []string{"PATH=/opt", "HOME=/root", "PYTHONPATH=/site"},
	}}))
	return must(mutate.AppendLayers(image, must(tree{"/etc/arch": {0o644, []byte(arch)}}.layer(types.OCILayer))))
}

func bases() v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, arch := range []string{"amd64", "arm64"} {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: base(arch), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	return index
}

func writeDocker(file string) {
	check(tarball.WriteToFile(file, must(name.NewTag("localhost/base:1")), base("arm64")))
}

func writeTar(file, dir string) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	check(w.AddFS(os.DirFS(dir)))
	check(w.Close())
	write(file, archive.Bytes())
}

func TestProgramsAreAloneWithWhatTheyNeed(t *testing.T) {
	enter(t)
	for args, files := range map[string][]string{
		"stoke program":               {"755 etc/", "755 etc/ssl/", "755 etc/ssl/certs/", "644 etc/ssl/certs/ca-certificates.crt", "1777 tmp/", "755 stoke"},
		"stoke-fetcher program agent": {"755 stoke-fetcher", "755 stoke-agent"},
	} {
		program, _, _ := strings.Cut(args, " ")
		image, _ := build(t, args)
		entries, text := contents(image)
		want(t, "entries", entries, files)
		want(t, "program", text[program], "program")
		file := must(image.ConfigFile())
		want(t, "platform", file.Platform().String(), "linux/arm64")
		want(t, "config", file.Config, v1.Config{Entrypoint: []string{"/" + program}, User: "65532:65532", Env: []string{defaultPath}})
		manifest := must(tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open("out/" + program + ".tar") }))
		want(t, "tags", manifest[0].RepoTags, []string{"localhost/" + program + ":dev"})
		if program == "stoke" && !x509.NewCertPool().AppendCertsFromPEM([]byte(text["etc/ssl/certs/ca-certificates.crt"])) {
			t.Error("the bundle holds no certificate")
		}
	}
}

func TestTheDefaultRegistryIsThisMachine(t *testing.T) {
	want(t, "registry", must(name.NewTag("localhost/stoke:dev")).RegistryStr(), "localhost")
}

func TestEnvironmentsRunTheirRuntimeWhateverTheBaseRan(t *testing.T) {
	enter(t)
	writeDocker("base.tar")
	const runtime = "755 runtime/,755 runtime/lib/,644 runtime/lib/util,644 runtime/main,1777 tmp/"
	for _, tc := range []struct{ args, interpreter, env, entries string }{
		{"node-env", "node", "PYTHONPATH=/site", runtime},
		{
			"-libraries site node-env", "node", "PYTHONPATH=/site",
			"755 node_modules/,755 node_modules/flask/,644 node_modules/flask/app.py,644 node_modules/flask/py.typed," + runtime,
		},
		{"python-env", "python3", "PYTHONPATH=/site PYTHONDONTWRITEBYTECODE=1", runtime},
		{
			"-libraries site python-env", "python3", "PYTHONPATH=/libraries:/site PYTHONDONTWRITEBYTECODE=1",
			"755 libraries/,755 libraries/flask/,644 libraries/flask/app.py,644 libraries/flask/py.typed," + runtime,
		},
	} {
		image, _ := build(t, "-base base.tar -dir src "+tc.args+" main lib/util")
		entries, _ := contents(image)
		want(t, tc.args, strings.Join(entries, ","), "755 etc/,644 etc/arch,"+tc.entries)
		want(t, tc.args, must(image.ConfigFile()).Config, v1.Config{
			Entrypoint: []string{tc.interpreter, "/runtime"}, User: "65532:65532", WorkingDir: "/tmp",
			Env: strings.Fields("PATH=/opt HOME=/tmp " + tc.env),
		})
	}
}

func TestTheAgentIsTheRuntimeOfGoAndBinaryFunctions(t *testing.T) {
	enter(t)
	writeDocker("base.tar")
	var zones bytes.Buffer
	w := zip.NewWriter(&zones)
	must(io.WriteString(must(w.Create("Europe/Oslo")), "TZif"))
	check(w.Close())
	write("zones.zip", zones.Bytes())

	last := func(image v1.Image) v1.Hash {
		layers := must(image.ConfigFile()).RootFS.DiffIDs
		return layers[len(layers)-1]
	}
	fetcher, _ := build(t, "stoke-fetcher program agent")
	for _, tc := range []struct{ flags, language, env, entries string }{
		{
			"-zones zones.zip", "go", defaultPath + " HOME=/tmp",
			"755 etc/,755 etc/ssl/,755 etc/ssl/certs/,644 etc/ssl/certs/ca-certificates.crt,1777 tmp/," +
				"755 usr/,755 usr/share/,755 usr/share/zoneinfo/,755 usr/share/zoneinfo/Europe/,644 usr/share/zoneinfo/Europe/Oslo",
		},
		{"-base base.tar", "binary", "PATH=/opt HOME=/tmp PYTHONPATH=/site", "755 etc/,644 etc/arch,1777 tmp/"},
	} {
		image, _ := build(t, tc.flags+" "+tc.language+"-env agent")
		entries, text := contents(image)
		want(t, tc.language, strings.Join(entries, ","), tc.entries+",755 stoke-agent")
		want(t, "agent", text["stoke-agent"], "agent")
		want(t, "the agent's layer", last(image), last(fetcher))
		want(t, tc.language, must(image.ConfigFile()).Config, v1.Config{
			Entrypoint: []string{"/stoke-agent", tc.language}, User: "65532:65532", WorkingDir: "/tmp", Env: strings.Fields(tc.env),
		})
		if tc.language == "go" {
			want(t, "zone", text["usr/share/zoneinfo/Europe/Oslo"], "TZif")
		}
	}
}

func TestTheGoBuilderFindsItsToolchainAndIsNotRoot(t *testing.T) {
	enter(t)
	writeDocker("base.tar")
	image, _ := build(t, "-base base.tar go-builder")
	entries, _ := contents(image)
	want(t, "entries", entries, []string{"755 etc/", "644 etc/arch", "1777 tmp/"})
	want(t, "config", must(image.ConfigFile()).Config, v1.Config{
		Entrypoint: []string{"go"}, User: "65532:65532", WorkingDir: "/tmp",
		Env: []string{"PATH=/usr/local/go/bin:/opt", "HOME=/tmp", "PYTHONPATH=/site"},
	})
}

func TestTheSameInputGivesTheSameArchive(t *testing.T) {
	enter(t)
	const args = "-dir src -libraries site python-env "
	_, first := build(t, args+"main lib/util")
	archive := must(os.ReadFile("out/python-env.tar"))

	enter(t)
	for _, file := range []string{"src/main", "site/flask/app.py"} {
		check(os.Chtimes(file, time.Time{}, time.Now().Add(time.Hour)))
		check(os.Chmod(file, 0o666))
	}
	image, second := build(t, args+"lib/util main")
	want(t, "digest", second, first)
	want(t, "same archive", bytes.Equal(must(os.ReadFile("out/python-env.tar")), archive), true)
	want(t, "created", must(image.ConfigFile()).Created.Unix(), 0)

	write("src/main", []byte("changed"))
	if _, third := build(t, args+"main lib/util"); third == first {
		t.Error("other files gave the same digest")
	}
}

func TestABaseMayBeAnArchive(t *testing.T) {
	enter(t)
	writeDocker("docker.tar")
	must(layout.Write("oci.d", bases()))
	check(must(layout.Write("nested.d", empty.Index)).AppendIndex(bases()))
	check(must(layout.Write("single.d", empty.Index)).AppendImage(base("arm64")))
	write("root.d/etc/arch", []byte("arm64"))
	for _, file := range []string{"docker", "oci", "nested", "single", "root"} {
		if file != "docker" {
			writeTar(file+".tar", file+".d")
		}
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		must(w.Write(must(os.ReadFile(file + ".tar"))))
		check(w.Close())
		write(file+".tgz", zipped.Bytes())
		for _, file := range []string{file + ".tar", file + ".tgz"} {
			image, _ := build(t, "-base "+file+" stoke program")
			_, text := contents(image)
			want(t, file, text["etc/arch"], "arm64")
		}
	}
	wantError(t, "-arch s390x -base oci.tar stoke program", "no image for linux/s390x")
	wantError(t, "-arch s390x -base docker.tar stoke program", "is for linux/arm64, not linux/s390x")
}

func TestABaseIsPulledForThePlatform(t *testing.T) {
	enter(t)
	host := serve(t, "")
	check(remote.WriteIndex(must(name.ParseReference(host+"/base:1")), bases()))
	image, digest := build(t, "-base "+host+"/base:1 -push -registry "+host+" stoke program")
	_, text := contents(image)
	want(t, "base", text["etc/arch"], "arm64")

	pushed := must(remote.Image(must(name.ParseReference(host + "/stoke:dev"))))
	check(validate.Image(pushed))
	want(t, "digest", must(pushed.Digest()).String(), digest)
	for _, layer := range must(pushed.Manifest()).Layers {
		want(t, "media type", layer.MediaType, types.OCILayer)
	}
	wantError(t, "-base "+host+"/base:2 stoke program", "cannot pull the base "+host+"/base:2")
}

func TestPushUsesDockersCredentials(t *testing.T) {
	enter(t)
	host := serve(t, "secret")
	args := "-registry " + host + "/team -tag v1 stoke-fetcher program agent"
	build(t, args)
	wantError(t, "-push "+args, "docker login")

	write("config.json", fmt.Appendf(nil, `{"auths": {%q: {"username": "me", "password": "secret"}}}`, host))
	_, digest := build(t, "-push "+args)
	pushed := must(remote.Head(must(name.ParseReference(host+"/team/stoke-fetcher:v1")), signedIn(t.Context())...))
	want(t, "digest", pushed.Digest.String(), digest)
}

func TestMistakesAreExplainedAndWriteNothing(t *testing.T) {
	enter(t)
	writeTar("other.tar", "src")
	for args, message := range map[string]string{
		"":                                     "and then its files",
		"ruby-env program":                     "choose stoke, stoke-fetcher",
		"stoke program program":                "each of its programs (stoke), and got 2",
		"stoke-fetcher program":                "(stoke-fetcher, stoke-agent), and got 1",
		"node-env":                             "the files of its runtime",
		"go-builder agent":                     "takes no files",
		"-zones program go-env agent":          "cannot add program to the image",
		"stoke absent":                         "cannot add /stoke to the image",
		"-dir src node-env ../program":         "is not in src",
		"-libraries absent python-env program": "cannot add absent to the image",
		"-tag a+b stoke program":               "correct REGISTRY or TAG",
		"-base localhost/A:: stoke program":    "is not a base",
		"-base ./absent.tar stoke program":     "cannot read the base ./absent.tar",
		"-base ./program stoke program":        "give a tar file",
		"-base ./other.tar stoke program":      "it holds no image",
	} {
		wantError(t, args, message)
	}
	if _, err := os.Stat("failed"); err == nil {
		t.Error("a build that failed wrote something")
	}
}
