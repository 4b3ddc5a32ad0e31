package archive_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"flag"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/internal/storage/archive"
)

// Property tests generate the same cases in every run, unless -rapid.seed is given.
func init() { _ = flag.Set("rapid.seed", "1") }

func collect(t *testing.T, dir string) []archive.File {
	t.Helper()
	files, err := archive.Collect(dir, "", nil)
	stoketest.Must(t, err)
	return files
}

func pack(t *testing.T, files []archive.File) []byte {
	t.Helper()
	var b bytes.Buffer
	stoketest.Must(t, archive.Pack(&b, files))
	return b.Bytes()
}

// unpack extracts an archive into a new directory. It checks that nothing is written
// outside that directory, and that the directory is deleted after a failure.
func unpack(t *testing.T, data []byte, limits limit.Set) (dir string, err error) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "code")
	z, err := archive.Open(bytes.NewReader(data), int64(len(data)), limits)
	if err == nil {
		err = z.Unpack(dir)
	}
	if left, _ := os.ReadDir(filepath.Dir(dir)); len(left) > 1 || (err != nil && len(left) > 0) {
		t.Errorf("left behind: %v", left)
	}
	return dir, err
}

type file struct {
	Content string
	Mode    fs.FileMode
}

// tree returns the files below dir, with their owner's permissions and special bits.
func tree(t *testing.T, dir string) map[string]file {
	files := map[string]file{}
	for _, f := range collect(t, dir) {
		if f.Link != "" {
			files[f.Name] = file{f.Link, fs.ModeSymlink}
			continue
		}
		data, err := os.ReadFile(f.Path)
		stoketest.Must(t, err)
		info, err := os.Lstat(f.Path)
		stoketest.Must(t, err)
		files[f.Name] = file{string(data), info.Mode() &^ 0o077}
	}
	return files
}

// zipOf builds a zip file without using Pack, as another tool would. The content of each file is the file's name.
func zipOf(t testing.TB, mode fs.FileMode, names ...string) []byte {
	var b bytes.Buffer
	z := zip.NewWriter(&b)
	for _, name := range names {
		header := &zip.FileHeader{Name: name}
		header.SetMode(mode)
		w, err := z.CreateHeader(header)
		stoketest.Must(t, err)
		_, _ = w.Write([]byte(name)) // this write fails for a directory, which has no content
	}
	stoketest.Must(t, z.Close())
	return b.Bytes()
}

// tarOf builds a gzipped tar file. The entry "name -> target" is a symbolic link, and "name => target" is a hard link.
// Any other entry is a regular file whose content is its name.
func tarOf(tb testing.TB, entries ...string) []byte {
	var b bytes.Buffer
	packed := gzip.NewWriter(&b)
	w := tar.NewWriter(packed)
	for _, e := range entries {
		header := &tar.Header{Name: e, Mode: 0o644, Size: int64(len(e))}
		for arrow, flag := range map[string]byte{" -> ": tar.TypeSymlink, " => ": tar.TypeLink} {
			if name, target, isLink := strings.Cut(e, arrow); isLink {
				header = &tar.Header{Typeflag: flag, Name: name, Linkname: target}
			}
		}
		stoketest.Must(tb, w.WriteHeader(header))
		_, _ = w.Write([]byte(e)) // this write fails for a link, which has no content
	}
	stoketest.Must(tb, w.Close())
	stoketest.Must(tb, packed.Close())
	return b.Bytes()
}

func TestATarballFromAMacIsRead(t *testing.T) {
	data := tarOf(t, "._app", "app/.keep", "app/._a", "app/.DS_Store", "__MACOSX/app/x", "app/a", "app/b => app/a", "app/bin/c -> ../a")
	dir, err := unpack(t, data, limit.Defaults())
	stoketest.Must(t, err)
	want := map[string]file{"app/.keep": {"app/.keep", 0o600}, "app/a": {"app/a", 0o600}, "app/b": {"app/a", 0o600}, "app/bin/c": {"../a", fs.ModeSymlink}}
	if got := tree(t, dir); !maps.Equal(got, want) || archive.SingleFolder(dir) != "app" || !archive.IsArchive(bytes.NewReader(data)) {
		t.Errorf("got %v", got)
	}
	a, err := archive.Open(bytes.NewReader(data), int64(len(data)), limit.Defaults())
	stoketest.Must(t, err)
	if got := a.TopNames(); !slices.Equal(got, []string{".keep", "a", "b", "bin"}) {
		t.Errorf("top names: got %q", got)
	}
}

// checkInside fails the test if any symbolic link below dir resolves to a path outside dir.
func checkInside(t *testing.T, dir string) {
	dir, _ = filepath.EvalSymlinks(dir)
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if target, err := filepath.EvalSymlinks(path); err == nil && !strings.HasPrefix(target+"/", dir+"/") {
			t.Errorf("%s leads to %s", path, target)
		}
		return nil
	})
}

func TestNoChainOfLinksLeadsOut(t *testing.T) {
	entries := rapid.StringMatching(`([ab]/){0,2}[abc] -> ((\.\.|\.|a|b|c)/){0,2}(\.\.|\.|a|b|c)`)
	check := func(entries ...string) {
		if dir, err := unpack(t, tarOf(t, entries...), limit.Defaults()); err == nil {
			checkInside(t, dir)
		}
	}
	check("a/b -> ..", "c -> a/b/..")
	rapid.Check(t, func(rt *rapid.T) { check(rapid.SliceOfN(entries, 1, 3).Draw(rt, "links")...) })
}

func FuzzUnpack(f *testing.F) {
	f.Add(tarOf(f, "a/b", "a/c -> b", "d => a/b"))
	f.Add(zipOf(f, fs.ModeSymlink, "a", "b/c"))
	limits := limit.Defaults()
	limits.ArchiveFiles.Max, limits.UnpackedSize.Max = 100, 1<<20
	f.Fuzz(func(t *testing.T, data []byte) {
		if dir, err := unpack(t, data, limits); err == nil {
			checkInside(t, dir)
		}
	})
}

func TestUnpackingRestoresWhatWasPacked(t *testing.T) {
	names := rapid.StringMatching(`(d[a ß.]{0,2}/){0,3}(f|\.f|\.\.f)[a 世.#%]{0,3}`)
	files := rapid.Custom(func(t *rapid.T) file {
		return file{string(rapid.SliceOf(rapid.Byte()).Draw(t, "content")), rapid.SampledFrom([]fs.FileMode{0o600, 0o700}).Draw(t, "mode")}
	})
	rapid.Check(t, func(rt *rapid.T) {
		want := rapid.MapOfN(names, files, 0, 5).Draw(rt, "files")
		source := t.TempDir()
		for name, f := range want {
			path := filepath.Join(source, name)
			stoketest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
			stoketest.Must(t, os.WriteFile(path, []byte(f.Content), f.Mode))
		}
		data := pack(t, collect(t, source))
		dir, err := unpack(t, data, limit.Defaults())
		if err != nil || !archive.IsZip(bytes.NewReader(data)) {
			rt.Fatalf("not read as a zip: %v", err)
		}
		if got := tree(t, dir); !maps.Equal(got, want) {
			rt.Fatalf("got %v", got)
		}
	})
}

func TestBytesDependOnNamesContentsAndExecBitsAlone(t *testing.T) {
	code := map[string]string{"a.js": "a", "lib/b.js": "b"}
	original := pack(t, collect(t, stoketest.Dir(t, code)))
	for name, tc := range map[string]struct {
		change func([]archive.File) error
		same   bool
	}{
		"time":        {func(f []archive.File) error { return os.Chtimes(f[0].Path, time.Unix(1e9, 0), time.Unix(1e9, 0)) }, true},
		"permissions": {func(f []archive.File) error { return os.Chmod(f[0].Path, 0o400) }, true},
		"order":       {func(f []archive.File) error { slices.Reverse(f); return nil }, true},
		"exec bit":    {func(f []archive.File) error { return os.Chmod(f[0].Path, 0o744) }, false},
		"content":     {func(f []archive.File) error { return os.WriteFile(f[0].Path, []byte("z"), 0o644) }, false},
		"name":        {func(f []archive.File) error { f[0].Name = "c.js"; return nil }, false},
	} {
		files := collect(t, stoketest.Dir(t, code))
		stoketest.Must(t, tc.change(files))
		if same := bytes.Equal(pack(t, files), original); same != tc.same {
			t.Errorf("with another %s, same bytes: %t", name, same)
		}
	}
}

func TestCollectKeepsLinksThatStayInsideAndFollowsTheRest(t *testing.T) {
	dir := stoketest.Dir(t, map[string]string{"a.js": "a", ".git/HEAD": ""})
	stoketest.Must(t, os.Symlink("a.js", filepath.Join(dir, "b.js")))
	stoketest.Must(t, os.Symlink(stoketest.Dir(t, map[string]string{"c.js": "c"}), filepath.Join(dir, "lib")))
	files, err := archive.Collect(dir, "app", func(f archive.File, isDir bool) bool { return isDir && f.Name == "app/.git" })
	stoketest.Must(t, err)
	out, err := unpack(t, pack(t, files), limit.Defaults())
	stoketest.Must(t, err)
	if got := tree(t, out); !maps.Equal(got, map[string]file{"app/a.js": {"a", 0o600}, "app/b.js": {"a.js", fs.ModeSymlink}, "app/lib/c.js": {"c", 0o600}}) {
		t.Errorf("got %v", got)
	}

	stoketest.Must(t, os.Symlink(dir, filepath.Join(dir, "loop")))
	if _, err := archive.Collect(dir, "", nil); err == nil || !strings.Contains(err.Error(), "loop links to a directory that contains it") {
		t.Errorf("with a loop: got %v", err)
	}
}

func TestTwoFilesCannotShareAName(t *testing.T) {
	a, b := archive.File{Name: "x", Path: stoketest.File(t, "a", "")}, archive.File{Name: "x", Path: stoketest.File(t, "b", "")}
	if !bytes.Equal(pack(t, []archive.File{a, a}), pack(t, []archive.File{a})) {
		t.Error("a file that was named twice was packed twice")
	}
	if err := archive.Pack(new(bytes.Buffer), []archive.File{a, b}); err == nil || !strings.Contains(err.Error(), a.Path+" and "+b.Path) {
		t.Errorf("got %v, want both paths", err)
	}
}

func TestOtherToolsZipsAreRead(t *testing.T) {
	data := zipOf(t, 0o777|fs.ModeSetuid, "./", "./a", "empty/", `win\`, `win\b`, "lib/c", "d")
	dir, err := unpack(t, data, limit.Defaults())
	stoketest.Must(t, err)
	if got := tree(t, dir); !maps.Equal(got, map[string]file{"a": {"./a", 0o700}, "win/b": {`win\b`, 0o700}, "lib/c": {"lib/c", 0o700}, "d": {"d", 0o700}}) {
		t.Errorf("got %v", got)
	}
}

func TestBadArchivesAreRefusedAndLeaveNothing(t *testing.T) {
	limits := limit.Defaults()
	limits.ArchiveFiles.Max, limits.UnpackedSize.Max = 2, 200
	good := zipOf(t, 0o644, strings.Repeat("a", 100), strings.Repeat("b", 100))
	if _, err := unpack(t, good, limits); err != nil {
		t.Errorf("at the limits: %v", err)
	}
	// withDeclaredSize returns a copy of the zip file whose central directory declares a different size for the last file.
	withDeclaredSize := func(size byte) []byte {
		data := slices.Clone(good)
		data[bytes.LastIndex(data, []byte("PK\x01\x02"))+24] = size
		return data
	}
	damaged := slices.Clone(good)
	damaged[bytes.IndexByte(damaged, 'b')+150]++

	for name, tc := range map[string]struct {
		data []byte
		want string
	}{
		"parent":              {zipOf(t, 0o644, "a", "../x"), `"../x" in the archive is a path outside it`},
		"parent further down": {zipOf(t, 0o644, "a/../../x"), "outside it"},
		"parent on Windows":   {zipOf(t, 0o644, `..\x`), "outside it"},
		"absolute":            {zipOf(t, 0o644, "/x"), "outside it"},
		"link":                {tarOf(t, "x -> ../y"), `"x" in the archive links to "../y", which is outside it`},
		"absolute link":       {tarOf(t, "x -> /etc"), "outside it"},
		"file below a link":   {tarOf(t, "x -> .", "x/y"), `"x/y" in the archive clashes`},
		"hard link":           {tarOf(t, "x => ../y"), "no earlier file"},
		"tar's parent":        {tarOf(t, "../x"), "outside it"},
		"tar cut short":       {tarOf(t, "a")[:len(tarOf(t, "a"))-4], "the archive is damaged"},
		"tar too large":       {tarOf(t, strings.Repeat("a", 201)), "--max-unpacked-size"},
		"pipe":                {zipOf(t, fs.ModeNamedPipe, "x"), "special file"},
		"too many files":      {zipOf(t, 0o644, "a", "b", "c"), "files per archive, 2 (the server's --max-archive-files)"},
		"too large":           {withDeclaredSize(101), "unpacked archive size, 200B (the server's --max-unpacked-size)"},
		"larger than it says": {withDeclaredSize(1), `unpack "bbb`},
		"cut short":           {good[:len(good)-9], "the archive is damaged"},
		"changed":             {damaged, "checksum"},
		"file as a directory": {zipOf(t, 0o644, "a", "a/b"), `"a/b" in the archive clashes`},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := unpack(t, tc.data, limits); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want %q", err, tc.want)
			}
		})
	}
}
