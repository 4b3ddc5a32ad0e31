package command

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/stokefn/stoke/internal/project"
)

// SaveDownload writes content to a file, and closes content. If path is "" or "-", it writes to stdout,
// but it refuses to write binary data to a terminal.
func (a *App) SaveDownload(content io.ReadCloser, path string) error {
	defer content.Close()
	if path != "" && path != "-" {
		return project.WriteAtomically(path, 0o644, func(w io.Writer) error {
			_, err := io.Copy(w, content)
			return err
		})
	}
	head := make([]byte, 64)
	n, _ := io.ReadFull(content, head) // io.Copy below gets any read error again.
	if IsTerminal(a.Out) && bytes.ContainsRune(head[:n], 0) {
		return errors.New("the code is an archive or a program; redirect it to a file")
	}
	_, err := io.Copy(a.Out, io.MultiReader(bytes.NewReader(head[:n]), content))
	return err
}

// PrintResponse copies a function's response body to stdout. On a terminal it adds a final newline if the body has none.
func (a *App) PrintResponse(body io.Reader) error {
	var last lastByteWriter
	if _, err := io.Copy(io.MultiWriter(a.Out, &last), body); err != nil {
		return fmt.Errorf("the response broke off before its end: %w", err)
	}
	if last != 0 && last != '\n' && IsTerminal(a.Out) {
		fmt.Fprintln(a.Out)
	}
	return nil
}

// A lastByteWriter records the last byte that was written to it.
type lastByteWriter byte

func (l *lastByteWriter) Write(p []byte) (int, error) {
	if len(p) > 0 {
		*l = lastByteWriter(p[len(p)-1])
	}
	return len(p), nil
}
