package cli

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// This file deletes what deploy made, once its function has gone or has left it.

// deleteFunction deletes a function, with what deploy made for it.
func (a *app) deleteFunction(ctx context.Context, fn *v1.Function, opts client.DeleteOptions) error {
	serving, err := a.servingPackage(ctx, fn)
	if err != nil {
		return err
	}
	if err := errors.Join(deleteIfDeployed[route](ctx, a, fn.Name, fn.Name), deleteIfDeployed[timer](ctx, a, fn.Name, fn.Name)); err != nil {
		return err
	}
	if err := a.deleteAliases(ctx, fn); err != nil {
		return err
	}
	if err := a.delete(ctx, fn, opts); err != nil {
		return err
	}
	if err := a.deletePackageOf(ctx, fn, serving); err != nil {
		return err
	}
	if err := deleteIfDeployed[*v1.Secret](ctx, a, envSecret(fn.Name), fn.Name); err != nil {
		return err
	}
	return deleteIfDeployed[*v1.Package](ctx, a, fn.Spec.Package.PackageRef.Name, fn.Name)
}

// deletePackageOf deletes a package that deploy made for fn, and that fn has left.
func (a *app) deletePackageOf(ctx context.Context, fn *v1.Function, name string) error {
	if name == "" || name == fn.Spec.Package.PackageRef.Name {
		return nil
	}
	return deleteIfDeployed[*v1.Package](ctx, a, name, fn.Name)
}

// deleteIfDeployed deletes an object if deploy made it for a function, and
// nothing else has come to use it.
func deleteIfDeployed[T v1.Object](ctx context.Context, a *app, name, function string) error {
	obj, err := get[T](ctx, a, name)
	if err == nil && obj.GetLabels()[kind.DeployedLabel] == function {
		err = a.delete(ctx, obj, client.DeleteOptions{})
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
