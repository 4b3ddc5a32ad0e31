package deploy

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/client"
	"github.com/stokefn/stoke/internal/project/remote"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// DeleteFunction deletes a function, its aliases, and the route, timer, Secret and packages that were deployed with it.
func DeleteFunction(ctx context.Context, s *remote.Session, fn *v1.Function, opts client.DeleteOptions) error {
	serving, err := servingPackage(ctx, s, fn)
	if err != nil {
		return err
	}
	routeErr := deleteIfDeployed[*v1.HTTPTrigger](ctx, s, fn.Name, fn.Name)
	timerErr := deleteIfDeployed[*v1.TimeTrigger](ctx, s, fn.Name, fn.Name)
	if err := errors.Join(routeErr, timerErr); err != nil {
		return err
	}
	if err := deleteAliases(ctx, s, fn); err != nil {
		return err
	}
	if err := s.Delete(ctx, fn, opts); err != nil {
		return err
	}
	if err := deleteOldPackage(ctx, s, fn, serving); err != nil {
		return err
	}
	if err := deleteIfDeployed[*v1.Secret](ctx, s, envSecretName(fn.Name), fn.Name); err != nil {
		return err
	}
	return deleteIfDeployed[*v1.Package](ctx, s, fn.Spec.Package.PackageRef.Name, fn.Name)
}

// deleteAliases deletes a function's aliases. If they stayed, they would point at the versions of a later function with the same name.
func deleteAliases(ctx context.Context, s *remote.Session, fn *v1.Function) error {
	aliases, err := remote.UsersOf[*v1.FunctionAlias](ctx, s, fn)
	if err != nil {
		return err
	}
	for _, alias := range aliases {
		if err := s.Delete(ctx, alias, client.DeleteOptions{Force: true}); err != nil {
			return err
		}
	}
	return nil
}

// deleteOldPackage deletes a package that was deployed for a function, unless the function's spec still names it.
func deleteOldPackage(ctx context.Context, s *remote.Session, fn *v1.Function, name string) error {
	if name == "" || name == fn.Spec.Package.PackageRef.Name {
		return nil
	}
	return deleteIfDeployed[*v1.Package](ctx, s, name, fn.Name)
}

// deleteIfDeployed deletes an object if it was deployed for a function. It keeps the object if something else now uses it.
func deleteIfDeployed[T v1.Object](ctx context.Context, s *remote.Session, name, function string) error {
	obj, err := remote.Get[T](ctx, s, name)
	if err == nil && obj.GetLabels()[kind.DeployedLabel] == function {
		err = s.Delete(ctx, obj, client.DeleteOptions{})
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
