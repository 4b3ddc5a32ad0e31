//go:build unix

package agent

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/stokefn/stoke/internal/compute/codebase"
	"github.com/stokefn/stoke/internal/limit"
	"github.com/stokefn/stoke/internal/storage/archive"
	"github.com/stokefn/stoke/runtimes"
)

// recipes holds the build steps of each built-in runtime, by the runtime's name. A recipe runs in the source's directory.
// Each recipe is registered by the file that defines it.
var recipes = map[string]func(*build) error{}

// A build holds the state of a job while the agent runs it.
type build struct {
	Job
	ctx    context.Context
	config *Config
	log    io.Writer
	// rootDir is the temporary directory that holds the build's files. It is removed after the build.
	rootDir string
	// topDir is the top of the code. It is above workDir if the project came with the directories beside it.
	topDir string
	// record is written into the result, unless it is empty.
	record codebase.Record
	// interpreterVersion is the version of the Node.js or Python that the build uses.
	interpreterVersion string
	// workDir is the working directory of the build's commands.
	workDir string
	// sourcePath is the file or directory that commands see as $SRC_PKG.
	sourcePath string
	// deployPath is the file or directory that holds the result. Commands see it as $DEPLOY_PKG.
	deployPath string
	// env holds the environment variables of the build's commands.
	env map[string]string
}

// serveJob reads one job and its source from in, runs the build, and writes the log and the result to out.
// A failed build is reported to the client, and is not returned as an error.
func (c *Config) serveJob(ctx context.Context, in io.Reader, out io.Writer) error {
	reports := reportWriter{json.NewEncoder(out)}
	reader := bufio.NewReader(in)
	b := &build{ctx: ctx, config: c, log: reports}
	line, err := reader.ReadBytes('\n')
	if err != nil {
		return err
	}
	if err := json.Unmarshal(line, &b.Job); err != nil {
		return err
	}
	b.rootDir, err = os.MkdirTemp(c.Work, "build")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.rootDir)
	// Tools write real paths into their files, and the build must recognize those.
	b.rootDir, err = filepath.EvalSymlinks(b.rootDir)
	if err != nil {
		return err
	}
	source := &exactReader{reader: reader, remaining: b.Size}
	if err := archive.WriteFile(b.path("received"), source, 0o755); err != nil {
		return err
	}

	result, err := b.produceResult()
	if ctx.Err() != nil {
		return context.Cause(ctx) // the agent is stopping, which must not be reported as a failed build
	}
	if err != nil {
		message := strings.ReplaceAll(err.Error(), b.sourcePath+"/", "")
		return reports.Encode(report{Error: fmt.Sprintf("%.2000s", message)})
	}
	defer result.Close()
	info, err := result.Stat()
	if err != nil {
		return err
	}
	if err := reports.Encode(report{Size: new(info.Size())}); err != nil {
		return err
	}
	_, err = io.Copy(out, result)
	return err
}

// A reportWriter sends reports to the client. Its Write method sends build output, split into reports of limited size.
type reportWriter struct{ *json.Encoder }

func (w reportWriter) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, maxReportOutput) {
		if err := w.Encode(report{Output: part}); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// path returns the path of a name in the build's temporary directory.
func (b *build) path(name string) string { return filepath.Join(b.rootDir, name) }

// hasFile reports whether a file or directory exists in the build's working directory.
func (b *build) hasFile(name string) bool {
	_, err := os.Stat(filepath.Join(b.workDir, name))
	return err == nil
}

// produceResult unpacks the source and builds it. It returns the open file to send to the client.
func (b *build) produceResult() (*os.File, error) {
	b.workDir = b.path("source")
	b.deployPath = b.path("deployment")
	if err := b.unpackSource(); err != nil {
		return nil, err
	}
	if err := b.prepareEnvironment(); err != nil {
		return nil, err
	}
	if err := b.runRecipeOrCommand(); err != nil {
		return nil, err
	}
	return b.packResult()
}

// runRecipeOrCommand runs the built-in recipe if the job has a recipe and no custom command. Otherwise it runs the job's command.
func (b *build) runRecipeOrCommand() error {
	command := strings.TrimSpace(b.Command)
	// Fission's CLI sets the command to "build" to mean the builder's default command.
	isDefaultCommand := command == "" || command == "build" || command == "/build"
	recipe := recipes[b.Recipe]
	usesRecipe := recipe != nil && isDefaultCommand
	b.topDir = b.workDir
	if usesRecipe {
		if err := b.enterProject(); err != nil {
			return err
		}
	}
	if runtime := runtimes.Named(b.Recipe); runtime != nil && runtime.Interpreted {
		if err := b.chooseInterpreter(runtime); err != nil {
			return err
		}
	}
	if !usesRecipe {
		return b.runUserCommand(strings.Fields(cmp.Or(command, "/build")))
	}
	if err := recipe(b); err != nil {
		return err
	}
	if hasNothingToRecord := reflect.ValueOf(b.record).IsZero(); hasNothingToRecord {
		return nil
	}
	return b.record.Write(b.topDir)
}

// enterProject makes the project's directory the working directory. A recipe builds in place, so the source directory is the result.
// If the whole source is inside one folder, that folder is the top of the code. It stays in the result, because an entry point may include its name.
func (b *build) enterProject() error {
	b.deployPath = b.workDir
	b.topDir = filepath.Join(b.workDir, archive.SingleFolder(b.workDir))
	record, err := codebase.ReadRecord(b.topDir)
	if err != nil {
		return err
	}
	b.record.Project = record.Project
	b.workDir = filepath.Join(b.topDir, record.Project)
	return nil
}

// unpackSource extracts the received archive into the working directory. A source that is a single file is moved there.
func (b *build) unpackSource() error {
	received, err := os.Open(b.path("received"))
	if err != nil {
		return err
	}
	defer received.Close()
	if !archive.IsArchive(received) {
		return b.placeSingleFile(received.Name())
	}
	b.sourcePath = b.workDir
	limits := limit.Defaults()
	limits.UnpackedSize.Max = b.Unpacked
	limits.ArchiveFiles.Max = b.Files
	source, err := archive.Open(received, b.Size, limits)
	if err != nil {
		return err
	}
	return source.Unpack(b.workDir)
}

// placeSingleFile moves a single-file source into the working directory, under its original name if the job has that name.
func (b *build) placeSingleFile(receivedPath string) error {
	defaultName := "source"
	if runtime := runtimes.Named(b.Recipe); runtime != nil {
		defaultName = runtime.MainFile
	}
	b.sourcePath = filepath.Join(b.workDir, filepath.Base(cmp.Or(b.Filename, defaultName)))
	if err := os.Mkdir(b.workDir, 0o755); err != nil {
		return err
	}
	return os.Rename(receivedPath, b.sourcePath)
}

// packResult archives what the build left at deployPath, and returns the open archive.
// A result that is a single file is returned unchanged if the job sets Packed or uses a built-in builder.
func (b *build) packResult() (*os.File, error) {
	info, err := os.Stat(b.deployPath)
	if err != nil {
		return nil, errors.New("the build command succeeded, but wrote nothing at $DEPLOY_PKG; copy the result there")
	}
	singleFileName := ""
	if !info.IsDir() {
		if b.Packed || b.Recipe != "" {
			return os.Open(b.deployPath)
		}
		singleFileName = filepath.Base(b.deployPath)
	}
	files, err := archive.Collect(b.deployPath, singleFileName, nil)
	if err != nil {
		return nil, fmt.Errorf("cannot pack the result: %w", err)
	}
	if len(files) == 0 {
		return nil, errors.New("the build command left $DEPLOY_PKG empty; copy the result there")
	}
	packed, err := os.Create(b.path("packed"))
	if err != nil {
		return nil, err
	}
	packErr := archive.PackQuickly(packed, files)
	closeErr := packed.Close()
	if err := errors.Join(packErr, closeErr); err != nil {
		return nil, fmt.Errorf("cannot pack the result: %w", err)
	}
	return os.Open(packed.Name())
}
