// Package project and its subpackages do a client's work: they read a user's files, and make a server match them.
// They take plain structs, and know nothing of flags or terminals, so that the command line is only one possible caller.
//
//   - pack turns source files into archives, and dotenv reads .env files.
//   - projectfile reads stoke.yaml, and starter writes new projects. specdir reads and writes spec directories.
//   - remote reads and writes a server's objects, submits releases, and waits until changes take effect.
//   - apply, deploy and dump turn a whole command into one release, on top of remote.
//   - debugger connects a user's debugger to the functions of stoke dev.
//   - filewatch watches source files, and logins keeps the list of saved servers.
//
// This package holds the errors and the file handling that the subpackages share.
package project

import (
	"errors"
	"fmt"
	"io/fs"
)

// A UsageError is a mistake in the request itself. The command line adds a pointer to its help.
type UsageError struct{ error }

// Usagef returns a [UsageError].
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Reword returns an error with a new message, which errors.Is and errors.As still match against cause.
func Reword(cause error, format string, args ...any) error {
	return rewordedError{cause, fmt.Sprintf(format, args...)}
}

type rewordedError struct {
	cause   error
	message string
}

func (e rewordedError) Error() string { return e.message }
func (e rewordedError) Unwrap() error { return e.cause }

// ReadError rewords an error from the file system as "cannot read PATH: CAUSE". It returns any other error, or nil, unchanged.
func ReadError(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot read %s: %w", failed.Path, failed.Err)
	}
	return err
}
