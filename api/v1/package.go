package v1

import (
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Package is code that one or more functions run.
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

// PackageSpec says where a package's code is. The source is built if there is no deployment.
//
// +kubebuilder:pruning:PreserveUnknownFields
type PackageSpec struct {
	Environment  Reference `json:"environment"`
	Source       Archive   `json:"source,omitzero"`
	Deployment   Archive   `json:"deployment,omitzero"`
	BuildCommand string    `json:"buildcmd,omitempty"`
}

// Archive types.
const (
	ArchiveLiteral = "literal"
	ArchiveURL     = "url"
	ArchiveOCI     = "oci"
)

// UploadedArchivePrefix and a SHA-256 in hex make the URL of an archive that was
// uploaded to the package's namespace.
const UploadedArchivePrefix = "stoke://archives/"

// Archive is a zip, a gzipped tar or a single file of code, given inline or by URL.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Archive struct {
	// Type is literal, url or oci. The default follows from the field that is set.
	Type    string      `json:"type,omitempty"`
	Literal []byte      `json:"literal,omitempty"`
	URL     string      `json:"url,omitempty"`
	OCI     *OCIArchive `json:"oci,omitempty"`
	// Checksum, if set, is checked when the archive is read.
	Checksum Checksum `json:"checksum,omitzero"`
	// Filename is the name that a single file had, which error messages use.
	// It is Stoke's addition.
	Filename string `json:"filename,omitempty"`
}

// OCIArchive is code inside a container image.
//
// +kubebuilder:pruning:PreserveUnknownFields
type OCIArchive struct {
	Image            string                        `json:"image"`
	Digest           string                        `json:"digest,omitempty"`
	SubPath          string                        `json:"subPath,omitempty"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
}

// Checksum is a SHA-256 in hex.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Checksum struct {
	Type string `json:"type,omitempty"`
	Sum  string `json:"sum,omitempty"`
}

// Build statuses. Only a package that is BuildNone or BuildSucceeded can run.
const (
	BuildPending   = "pending"
	BuildRunning   = "running"
	BuildSucceeded = "succeeded"
	BuildFailed    = "failed"
	BuildNone      = "none"
)

// PackageStatus says whether a package can run, and which bytes it stands for.
//
// +kubebuilder:pruning:PreserveUnknownFields
type PackageStatus struct {
	BuildStatus         string      `json:"buildstatus,omitempty"`
	BuildLog            string      `json:"buildlog,omitempty"`
	LastUpdateTimestamp metav1.Time `json:"lastUpdateTimestamp,omitzero"`
	// ContentHash is "sha256:" and the digest of the deployment archive, or of what the build made.
	ContentHash string `json:"contentHash,omitempty"`
	// SourceHash is the same for a source that is built, and BuildKey stands for
	// that and its builder together. They are Stoke's additions.
	SourceHash string `json:"sourceHash,omitempty"`
	BuildKey   string `json:"buildKey,omitempty"`
	// ObservedEnvironmentGeneration is that of the environment that BuildKey takes into account.
	ObservedEnvironmentGeneration int64 `json:"observedEnvironmentGeneration,omitempty"`

	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GetConditions implements [Object].
func (p *Package) GetConditions() []metav1.Condition { return p.Status.Conditions }

// Default implements [Object].
func (p *Package) Default() {
	fill(&p.Spec.Environment.Namespace, p.Namespace)
	p.Spec.Source.setDefaults()
	p.Spec.Deployment.setDefaults()
}

func (a *Archive) setDefaults() {
	switch {
	case len(a.Literal) > 0:
		fill(&a.Type, ArchiveLiteral)
	case a.URL != "":
		fill(&a.Type, ArchiveURL)
	case a.OCI != nil:
		fill(&a.Type, ArchiveOCI)
	default:
		a.Type = ""
	}
	if a.Checksum.Sum != "" {
		a.Checksum.Sum = strings.ToLower(a.Checksum.Sum)
		a.Checksum.Type = strings.ToLower(a.Checksum.Type)
		fill(&a.Checksum.Type, "sha256")
	}
}

// Validate implements [Object].
func (p *Package) Validate() field.ErrorList {
	found := checkMeta(&p.ObjectMeta, dottedName)
	found.reference(specPath.Child("environment"), p.Spec.Environment, p.Namespace)
	if p.Spec.Source.Type == "" && p.Spec.Deployment.Type == "" {
		found = append(found, field.Required(specPath.Child("deployment"), "a package needs a deployment or a source archive"))
	}
	found.archive(specPath.Child("source"), &p.Spec.Source)
	found.archive(specPath.Child("deployment"), &p.Spec.Deployment)
	return field.ErrorList(found)
}

func (p *problems) archive(path *field.Path, a *Archive) {
	if a.Type == "" {
		return
	}
	p.oneOf(path.Child("type"), a.Type, ArchiveLiteral, ArchiveURL, ArchiveOCI)
	if (len(a.Literal) > 0) != (a.Type == ArchiveLiteral) || (a.URL != "") != (a.Type == ArchiveURL) || (a.OCI != nil) != (a.Type == ArchiveOCI) {
		p.invalid(path.Child("type"), a.Type, "set the one of literal, url and oci that the type names, and no other")
	}
	if a.URL != "" && !isArchiveURL(a.URL) {
		p.invalid(path.Child("url"), a.URL, "must be an http or https URL, or the URL of an uploaded archive")
	}
	if a.Checksum.Sum != "" {
		p.oneOf(path.Child("checksum", "type"), a.Checksum.Type, "sha256")
		if !hexSHA256.MatchString(a.Checksum.Sum) {
			p.invalid(path.Child("checksum", "sum"), a.Checksum.Sum, "must be a SHA-256: 64 hex digits")
		}
	}
	if strings.ContainsAny(a.Filename, "/\\\x00") || a.Filename == "." || a.Filename == ".." {
		p.invalid(path.Child("filename"), a.Filename, "must be a file's name, with no directory")
	}
}

func isArchiveURL(raw string) bool {
	if sum, ok := strings.CutPrefix(raw, UploadedArchivePrefix); ok {
		return hexSHA256.MatchString(sum)
	}
	u, err := url.Parse(raw)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}
