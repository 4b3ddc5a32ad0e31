package console

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stokefn/stoke/internal/resource/kind"
)

// rollbackTimeout is how long the console waits for a rollback to take effect before it responds to the browser.
// The rollback continues after the timeout.
const rollbackTimeout = 20 * time.Second

// A rollbackButton is the data for the "rollback button" template.
type rollbackButton struct {
	FunctionPath, FunctionName string
	Version, Label             string
}

// RollbackButton returns the template data for a button that makes version the function's serving version.
func (p *functionPage) RollbackButton(version, label string) rollbackButton {
	return rollbackButton{
		FunctionPath: p.Path(),
		FunctionName: p.Function.Name,
		Version:      version,
		Label:        label,
	}
}

// rollBackFunction makes the version in the posted form the function's serving version.
// It waits up to rollbackTimeout, and responds with the outcome.
func rollBackFunction(req *pageRequest) error {
	namespace, name := req.functionInPath()
	version := kind.VersionName(name, req.r.PostFormValue("version"))
	if version == "" {
		return apierrors.NewBadRequest("name the version to roll back to")
	}
	ctx, cancel := context.WithTimeout(req.ctx, rollbackTimeout)
	defer cancel()
	_, err := req.api.Rollback(ctx, namespace, name, version)
	if ctx.Err() != nil {
		return req.writeMessage("%s is still loading. It will serve once it has loaded.", version)
	}
	if err != nil {
		return err
	}
	return req.writeMessage("%s now serves.", version)
}
