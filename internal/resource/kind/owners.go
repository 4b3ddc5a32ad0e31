package kind

import v1 "github.com/stokefn/stoke/api/v1"

// DeployedLabel marks an object that Stoke created for a function. Its value is the function's name.
// The server deletes the object when the function is deleted.
const DeployedLabel = "stoke/deployed-for"

// OwnerAnnotation has the value "FUNCTION-UID OWN-UID". It binds an object to one function, and not to a later function with the
// same name. A copy of the object has another UID of its own, so the annotation does not bind the copy.
const OwnerAnnotation = "stoke/owner"

// Owner returns the name of the function that obj is deleted with, or "".
func Owner(obj v1.Object) string {
	if alias, isAlias := obj.(*v1.FunctionAlias); isAlias {
		return alias.Spec.FunctionName
	}
	if k := Of(obj); k == Function || k.ServerMade {
		return ""
	}
	return obj.GetLabels()[DeployedLabel]
}

// ProjectLabel marks an object that a project's release has declared. Its value is the project's name.
const ProjectLabel = "stoke/project"

// DeclaredFieldsAnnotation lists the fields that an object's last declaration set, as a JSON array.
const DeclaredFieldsAnnotation = "stoke/declared-fields"

// SpecDirectoryAnnotation holds the UID of the spec directory that applied an object. It is the same as Fission's annotation.
const SpecDirectoryAnnotation = "fission-uid"
