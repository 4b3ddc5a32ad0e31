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

func writeFile(file string, content []byte) {
	check(os.MkdirAll(filepath.Dir(file), 0o700))
	check(os.WriteFile(file, content, 0o600))
}

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// setUpWorkDir changes to a new directory that holds input files for images. It also hides the user's Docker credentials.
func setUpWorkDir(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("HOME", dir)
	t.Setenv("DOCKER_CONFIG", dir)
	writeFile("config.json", []byte("{}"))
	for _, file := range []string{"program", "agent", "src/main", "src/lib/util", "src/unlisted", "site/flask/app.py"} {
		writeFile(file, []byte(file))
	}
	writeFile("site/flask/py.typed", nil)
}

// startRegistry starts an image registry, and returns its address. The registry requires the password, unless it is empty.
func startRegistry(t *testing.T, password string) string {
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

// build runs the images command, and returns the saved image and its digest. The architecture is arm64 unless args sets another.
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
	err := run(t.Context(), strings.Fields("-arch arm64 -out failed "+args), io.Discard)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", args, err, want)
	}
}

// readImage returns the entries of an image's layers in order, each as "MODE NAME". It also returns the text of each file, by name.
func readImage(image v1.Image) (entries []string, text map[string]string) {
	text = map[string]string{}
	for _, layer := range must(image.Layers()) {
		archive := must(layer.Uncompressed())
		r := tar.NewReader(archive)
		for {
			header, err := r.Next()
			if err == io.EOF {
				break
			}
			check(err)
			entries = append(entries, fmt.Sprintf("%o %s", header.Mode, header.Name))
			text[header.Name] = string(must(io.ReadAll(r)))
		}
		check(archive.Close())
	}
	return entries, text
}

// baseImage returns an OCI image for an architecture. The image's file /etc/arch holds the architecture's name.
func baseImage(arch string) v1.Image {
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image = must(mutate.ConfigFile(image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"init"},
			Cmd:        []string{"sh"},
			User:       "root",
			WorkingDir: "/root",
			Env:        []string{"PATH=/opt", "HOME=/root", "PYTHONPATH=/site"},
		},
	}))
	files := tree{"/etc/arch": {0o644, []byte(arch)}}
	return must(mutate.AppendLayers(image, must(files.toLayer(types.OCILayer))))
}

// multiArchIndex returns an index of base images for amd64 and arm64.
func multiArchIndex() v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, arch := range []string{"amd64", "arm64"} {
		descriptor := v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: baseImage(arch), Descriptor: descriptor})
	}
	return index
}

func writeDockerArchive(file string) {
	check(tarball.WriteToFile(file, must(name.NewTag("localhost/base:1")), baseImage("arm64")))
}

func writeTar(file, dir string) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	check(w.AddFS(os.DirFS(dir)))
	check(w.Close())
	writeFile(file, archive.Bytes())
}

func TestProgramImagesHoldOnlyTheProgramsAndWhatTheyNeed(t *testing.T) {
	setUpWorkDir(t)
	for args, files := range map[string][]string{
		"stoke program":               {"755 etc/", "755 etc/ssl/", "755 etc/ssl/certs/", "644 etc/ssl/certs/ca-certificates.crt", "1777 tmp/", "755 stoke"},
		"stoke-fetcher program agent": {"755 stoke-fetcher", "755 stoke-agent"},
	} {
		program, _, _ := strings.Cut(args, " ")
		image, _ := build(t, args)
		entries, text := readImage(image)
		wantEqual(t, "entries", entries, files)
		wantEqual(t, "program", text[program], "program")
		file := must(image.ConfigFile())
		wantEqual(t, "platform", file.Platform().String(), "linux/arm64")
		wantEqual(t, "config", file.Config, v1.Config{Entrypoint: []string{"/" + program}, User: "65532:65532", Env: []string{defaultPath}})
		manifest := must(tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open("out/" + program + ".tar") }))
		wantEqual(t, "tags", manifest[0].RepoTags, []string{"localhost/" + program + ":dev"})
		if program == "stoke" && !x509.NewCertPool().AppendCertsFromPEM([]byte(text["etc/ssl/certs/ca-certificates.crt"])) {
			t.Error("the bundle holds no certificate")
		}
	}
}

func TestTheDefaultRegistryIsThisMachine(t *testing.T) {
	wantEqual(t, "registry", must(name.NewTag("localhost/stoke:dev")).RegistryStr(), "localhost")
}

func TestEnvironmentsRunTheirRuntimeWhateverTheBaseRan(t *testing.T) {
	setUpWorkDir(t)
	writeDockerArchive("base.tar")
	const runtime = "755 stoke-agent,755 runtime/,755 runtime/lib/,644 runtime/lib/util,644 runtime/main,1777 tmp/"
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
		image, _ := build(t, "-base base.tar -dir src "+tc.args+" agent main lib/util")
		entries, _ := readImage(image)
		wantEqual(t, tc.args, strings.Join(entries, ","), "755 etc/,644 etc/arch,"+tc.entries)
		wantEqual(t, tc.args, must(image.ConfigFile()).Config, v1.Config{
			Entrypoint: []string{tc.interpreter, "/runtime"}, User: "65532:65532", WorkingDir: "/tmp",
			Env: strings.Fields("PATH=/opt HOME=/tmp " + tc.env),
		})
	}
}

func TestTheAgentIsTheRuntimeOfGoAndBinaryFunctions(t *testing.T) {
	setUpWorkDir(t)
	writeDockerArchive("base.tar")
	var zones bytes.Buffer
	w := zip.NewWriter(&zones)
	must(io.WriteString(must(w.Create("Europe/Oslo")), "TZif"))
	check(w.Close())
	writeFile("zones.zip", zones.Bytes())

	lastLayer := func(image v1.Image) v1.Hash {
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
		entries, text := readImage(image)
		wantEqual(t, tc.language, strings.Join(entries, ","), tc.entries+",755 stoke-agent")
		wantEqual(t, "agent", text["stoke-agent"], "agent")
		wantEqual(t, "the agent's layer", lastLayer(image), lastLayer(fetcher))
		wantEqual(t, tc.language, must(image.ConfigFile()).Config, v1.Config{
			Entrypoint: []string{"/stoke-agent", tc.language}, User: "65532:65532", WorkingDir: "/tmp", Env: strings.Fields(tc.env),
		})
		if tc.language == "go" {
			wantEqual(t, "zone", text["usr/share/zoneinfo/Europe/Oslo"], "TZif")
		}
	}
}

func TestTheGoBuilderFindsItsToolchainAndIsNotRoot(t *testing.T) {
	setUpWorkDir(t)
	writeDockerArchive("base.tar")
	image, _ := build(t, "-base base.tar go-builder")
	entries, _ := readImage(image)
	wantEqual(t, "entries", entries, []string{"755 etc/", "644 etc/arch", "1777 tmp/"})
	wantEqual(t, "config", must(image.ConfigFile()).Config, v1.Config{
		Entrypoint: []string{"go"}, User: "65532:65532", WorkingDir: "/tmp",
		Env: []string{"PATH=/usr/local/go/bin:/opt", "HOME=/tmp", "PYTHONPATH=/site"},
	})
}

func TestTheSameInputGivesTheSameArchive(t *testing.T) {
	setUpWorkDir(t)
	const args = "-dir src -libraries site python-env agent "
	_, first := build(t, args+"main lib/util")
	archive := must(os.ReadFile("out/python-env.tar"))

	setUpWorkDir(t)
	for _, file := range []string{"src/main", "site/flask/app.py"} {
		check(os.Chtimes(file, time.Time{}, time.Now().Add(time.Hour)))
		check(os.Chmod(file, 0o666))
	}
	image, second := build(t, args+"lib/util main")
	wantEqual(t, "digest", second, first)
	wantEqual(t, "same archive", bytes.Equal(must(os.ReadFile("out/python-env.tar")), archive), true)
	wantEqual(t, "created", must(image.ConfigFile()).Created.Unix(), 0)

	writeFile("src/main", []byte("changed"))
	if _, third := build(t, args+"main lib/util"); third == first {
		t.Error("other files gave the same digest")
	}
}

func TestABaseMayBeAnArchive(t *testing.T) {
	setUpWorkDir(t)
	writeDockerArchive("docker.tar")
	must(layout.Write("oci.d", multiArchIndex()))
	check(must(layout.Write("nested.d", empty.Index)).AppendIndex(multiArchIndex()))
	check(must(layout.Write("single.d", empty.Index)).AppendImage(baseImage("arm64")))
	writeFile("root.d/etc/arch", []byte("arm64"))
	for _, file := range []string{"docker", "oci", "nested", "single", "root"} {
		if file != "docker" {
			writeTar(file+".tar", file+".d")
		}
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		must(w.Write(must(os.ReadFile(file + ".tar"))))
		check(w.Close())
		writeFile(file+".tgz", zipped.Bytes())
		for _, file := range []string{file + ".tar", file + ".tgz"} {
			image, _ := build(t, "-base "+file+" stoke program")
			_, text := readImage(image)
			wantEqual(t, file, text["etc/arch"], "arm64")
		}
	}
	wantError(t, "-arch s390x -base oci.tar stoke program", "no image for linux/s390x")
	wantError(t, "-arch s390x -base docker.tar stoke program", "is for linux/arm64, not linux/s390x")
}

func TestABaseIsPulledForThePlatform(t *testing.T) {
	setUpWorkDir(t)
	host := startRegistry(t, "")
	check(remote.WriteIndex(must(name.ParseReference(host+"/base:1")), multiArchIndex()))
	image, digest := build(t, "-base "+host+"/base:1 -push -registry "+host+" stoke program")
	_, text := readImage(image)
	wantEqual(t, "base", text["etc/arch"], "arm64")

	pushed := must(remote.Image(must(name.ParseReference(host + "/stoke:dev"))))
	check(validate.Image(pushed))
	wantEqual(t, "digest", must(pushed.Digest()).String(), digest)
	for _, layer := range must(pushed.Manifest()).Layers {
		wantEqual(t, "media type", layer.MediaType, types.OCILayer)
	}
	wantError(t, "-base "+host+"/base:2 stoke program", "cannot pull the base "+host+"/base:2")
}

func TestPushUsesDockersCredentials(t *testing.T) {
	setUpWorkDir(t)
	host := startRegistry(t, "secret")
	args := "-registry " + host + "/team -tag v1 stoke-fetcher program agent"
	build(t, args)
	wantError(t, "-push "+args, "docker login")

	writeFile("config.json", fmt.Appendf(nil, `{"auths": {%q: {"username": "me", "password": "secret"}}}`, host))
	_, digest := build(t, "-push "+args)
	pushed := must(remote.Head(must(name.ParseReference(host+"/team/stoke-fetcher:v1")), registryOptions(t.Context())...))
	wantEqual(t, "digest", pushed.Digest.String(), digest)
}

func TestMistakesAreExplainedAndWriteNothing(t *testing.T) {
	setUpWorkDir(t)
	writeTar("other.tar", "src")
	for args, message := range map[string]string{
		"":                                   "and then its files",
		"ruby-env program":                   "choose stoke, stoke-fetcher",
		"stoke program program":              "each of its programs (stoke), and got 2",
		"stoke-fetcher program":              "(stoke-fetcher, stoke-agent), and got 1",
		"node-env":                           "the files of its runtime",
		"go-builder agent":                   "takes no files",
		"-zones program go-env agent":        "cannot add program to the image",
		"stoke absent":                       "cannot add /stoke to the image",
		"-dir src node-env agent ../program": "is not in src",
		"-libraries absent python-env agent program": "cannot add absent to the image",
		"-tag a+b stoke program":                     "correct REGISTRY or TAG",
		"-base localhost/A:: stoke program":          "is not a base",
		"-base ./absent.tar stoke program":           "cannot read the base ./absent.tar",
		"-base ./program stoke program":              "give a tar file",
		"-base ./other.tar stoke program":            "it holds no image",
	} {
		wantError(t, args, message)
	}
	if _, err := os.Stat("failed"); err == nil {
		t.Error("a build that failed wrote something")
	}
}
