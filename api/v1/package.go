package v1

import (
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Package holds the code of one or more functions. The code is either ready to run, or is source code that Stoke
// builds.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=stoke,shortName=pkg
// +kubebuilder:printcolumn:name=Environment,type=string,JSONPath=`.spec.environment.name`
// +kubebuilder:printcolumn:name=Build,type=string,JSONPath=`.status.buildstatus`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Package struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   PackageSpec   `json:"spec"`
	Status PackageStatus `json:"status,omitzero"`
}

// PackageSpec describes where a package's code is. If it has a source archive and no deployment archive, the
// source is built.
//
// +kubebuilder:pruning:PreserveUnknownFields
type PackageSpec struct {
	// Environment names the Environment that the code is for. That environment's builder builds the source archive.
	Environment Reference `json:"environment"`
	// Source is an archive of source code to build. It is not built if deployment is also set.
	Source Archive `json:"source,omitzero"`
	// Deployment is an archive of code that is ready to run.
	Deployment Archive `json:"deployment,omitzero"`
	// BuildCommand is the command that builds the source archive. The default is the command of the environment's
	// builder.
	BuildCommand string `json:"buildcmd,omitempty"`
	// BuildEnv lists environment variables to set for the build. Fission does not have this field.
	BuildEnv []corev1.EnvVar `json:"buildEnv,omitempty"`
	// BuildEnvFrom lists Secrets and ConfigMaps whose keys become environment variables of the build. A change to their
	// values does not start a build. Fission does not have this field.
	BuildEnvFrom []corev1.EnvFromSource `json:"buildEnvFrom,omitempty"`
}

// Archive types.
const (
	ArchiveLiteral = "literal"
	ArchiveURL     = "url"
	ArchiveOCI     = "oci"
)

// UploadedArchivePrefix begins the URL of an archive that was uploaded to the package's namespace. The archive's
// SHA-256, in hex, follows the prefix.
const UploadedArchivePrefix = "stoke://archives/"

// Archive is a zip file, a gzipped tar file or a single file of code. It is given inline or by URL.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Archive struct {
	// Type is literal, url or oci. By default it is inferred from which of those three fields is set.
	Type string `json:"type,omitempty"`
	// Literal is the content of the archive, in base64.
	Literal []byte `json:"literal,omitempty"`
	// URL is the http or https URL to download the archive from, or the stoke://archives/ URL of an uploaded archive.
	URL string `json:"url,omitempty"`
	// OCI names a container image that holds the code. Stoke does not support this, and gives the package the status
	// Unsupported.
	OCI *OCIArchive `json:"oci,omitempty"`
	// Checksum, if set, is the SHA-256 that the archive must have.
	Checksum Checksum `json:"checksum,omitzero"`
	// Filename is the original name of the file, if the archive is a single file of code. Error messages use this
	// name. Fission does not have this field.
	Filename string `json:"filename,omitempty"`
}

// OCIArchive is code inside a container image. It exists for compatibility with Fission, and Stoke cannot run it.
//
// +kubebuilder:pruning:PreserveUnknownFields
type OCIArchive struct {
	Image            string                        `json:"image"`
	Digest           string                        `json:"digest,omitempty"`
	SubPath          string                        `json:"subPath,omitempty"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
}

// Checksum is the expected hash of an archive.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Checksum struct {
	// Type must be sha256, which is the default.
	Type string `json:"type,omitempty"`
	// Sum is the archive's SHA-256, as 64 hex digits.
	Sum string `json:"sum,omitempty"`
}

// The values of [PackageStatus.BuildStatus]. A package can run only if its build status is BuildNone or BuildSucceeded.
const (
	BuildPending   = "pending"
	BuildRunning   = "running"
	BuildSucceeded = "succeeded"
	BuildFailed    = "failed"
	BuildNone      = "none"
)

// PackageStatus shows whether a package is ready to run, and identifies its code.
//
// +kubebuilder:pruning:PreserveUnknownFields
type PackageStatus struct {
	// BuildStatus is pending, running, succeeded or failed, or none if the package needs no build.
	BuildStatus string `json:"buildstatus,omitempty"`
	// BuildLog is the last 64 KiB of the build's output, or the reason why the archive could not be used.
	BuildLog string `json:"buildlog,omitempty"`
	// LastUpdateTimestamp is the time at which the Ready condition last changed.
	LastUpdateTimestamp metav1.Time `json:"lastUpdateTimestamp,omitzero"`
	// ContentHash identifies the runnable code. It is "sha256:" followed by the SHA-256 of the deployment archive, or
	// of the build's output.
	ContentHash string `json:"contentHash,omitempty"`
	// SourceHash is "sha256:" followed by the SHA-256 of the source archive, if the package is built from source.
	// Fission does not have this field.
	SourceHash string `json:"sourceHash,omitempty"`
	// BuildKey is a hash of the build's inputs, which are the source archive and the builder's settings. When the key
	// changes, the package is built again. Fission does not have this field.
	BuildKey string `json:"buildKey,omitempty"`
	// ObservedEnvironmentGeneration is the generation of the package's Environment that buildKey is based on.
	ObservedEnvironmentGeneration int64 `json:"observedEnvironmentGeneration,omitempty"`

	// Conditions holds the Ready condition, which is true when the package's code is stored and ready to run.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (p *Package) GetConditions() []metav1.Condition { return p.Status.Conditions }

// Default implements [Object].
func (p *Package) Default() {
	setDefault(&p.Spec.Environment.Namespace, p.Namespace)
	p.Spec.Source.setDefaults()
	p.Spec.Deployment.setDefaults()
}

func (a *Archive) setDefaults() {
	switch {
	case len(a.Literal) > 0:
		setDefault(&a.Type, ArchiveLiteral)
	case a.URL != "":
		setDefault(&a.Type, ArchiveURL)
	case a.OCI != nil:
		setDefault(&a.Type, ArchiveOCI)
	default:
		a.Type = ""
	}
	if a.Checksum.Sum != "" {
		a.Checksum.Sum = strings.ToLower(a.Checksum.Sum)
		a.Checksum.Type = strings.ToLower(a.Checksum.Type)
		setDefault(&a.Checksum.Type, "sha256")
	}
}

// Validate implements [Object].
func (p *Package) Validate() field.ErrorList {
	errs := checkMetadata(&p.ObjectMeta, validateDNSSubdomain)
	errs.checkReference(specPath.Child("environment"), p.Spec.Environment, p.Namespace)
	if p.Spec.Source.Type == "" && p.Spec.Deployment.Type == "" {
		errs = append(errs, field.Required(specPath.Child("deployment"), "a package needs a deployment or a source archive"))
	}
	errs.checkArchive(specPath.Child("source"), &p.Spec.Source)
	errs.checkArchive(specPath.Child("deployment"), &p.Spec.Deployment)
	errs.checkVariables(specPath.Child("buildEnv"), p.Spec.BuildEnv, specPath.Child("buildEnvFrom"), p.Spec.BuildEnvFrom)
	return field.ErrorList(errs)
}

func (p *problems) checkArchive(path *field.Path, archive *Archive) {
	if archive.Type == "" {
		return
	}
	p.checkOneOf(path.Child("type"), archive.Type, ArchiveLiteral, ArchiveURL, ArchiveOCI)
	literalAgrees := (len(archive.Literal) > 0) == (archive.Type == ArchiveLiteral)
	urlAgrees := (archive.URL != "") == (archive.Type == ArchiveURL)
	ociAgrees := (archive.OCI != nil) == (archive.Type == ArchiveOCI)
	if !literalAgrees || !urlAgrees || !ociAgrees {
		p.addInvalid(path.Child("type"), archive.Type, "exactly one of literal, url and oci must be set, and it must match the type")
	}
	if archive.URL != "" && !isArchiveURL(archive.URL) {
		p.addInvalid(path.Child("url"), archive.URL, "must be an http or https URL, or the URL of an uploaded archive")
	}
	if archive.Checksum.Sum != "" {
		p.checkOneOf(path.Child("checksum", "type"), archive.Checksum.Type, "sha256")
		if !hexSHA256.MatchString(archive.Checksum.Sum) {
			p.addInvalid(path.Child("checksum", "sum"), archive.Checksum.Sum, "must be a SHA-256: 64 hex digits")
		}
	}
	if strings.ContainsAny(archive.Filename, "/\\\x00") || archive.Filename == "." || archive.Filename == ".." {
		p.addInvalid(path.Child("filename"), archive.Filename, "must be a file's name, with no directory")
	}
}

func isArchiveURL(raw string) bool {
	if sum, ok := strings.CutPrefix(raw, UploadedArchivePrefix); ok {
		return hexSHA256.MatchString(sum)
	}
	u, err := url.Parse(raw)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}
