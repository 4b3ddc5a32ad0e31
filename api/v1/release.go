package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Release is a set of changes to other resources, which the server makes all together or not at all.
// The server builds the new code and loads it as a trial before it changes anything that serves.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=stoke
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Token,type=string,JSONPath=`.spec.token`
// +kubebuilder:printcolumn:name=Commit,type=string,JSONPath=`.spec.commit`,priority=1
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Release struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   ReleaseSpec   `json:"spec"`
	Status ReleaseStatus `json:"status,omitzero"`
}

// FunctionSubjectPrefix and a function's name make the subject of the releases of that one function.
const FunctionSubjectPrefix = "function."

// The subjects of releases that have nothing to do with each other. They do not wait for each other, and cannot be rolled back.
const (
	// RestoreSubject is for the releases that restore a dump.
	RestoreSubject = "dump.restore"
	// ApplySubject is for the releases that apply loose manifests.
	ApplySubject = "files.apply"
)

// ReleaseSpec describes what a release changes. Editing it has no effect once the release has begun.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ReleaseSpec struct {
	// Subject names what is released: a project, or function.NAME for one function. The releases of a subject
	// are numbered, run in order, and form the history that a rollback goes back in.
	Subject string `json:"subject"`
	// Changes lists the changes to make. Stoke's API moves them into the record named by request, because they
	// may be large and may hold secrets.
	Changes []Change `json:"changes,omitempty"`
	// Rollback, if set, makes the release restore an earlier state of its subject. It cannot be combined with changes.
	Rollback *Rollback `json:"rollback,omitempty"`
	// Prune, if true, deletes the objects that the subject's earlier releases declared and this release does not.
	Prune bool `json:"prune,omitempty"`
	// Lenient, if true, also stores objects that cannot take effect yet. Only functions that already serve are then
	// built and tried first.
	Lenient bool `json:"lenient,omitempty"`
	// DeleteState, if true, lets the release delete functions whose keyspaces hold data. That data is then deleted too.
	DeleteState bool `json:"deleteState,omitempty"`
	// Stage records the stage of the project that the release was made for.
	Stage string `json:"stage,omitempty"`
	// Commit records the git commit that the release was made from.
	Commit string `json:"commit,omitempty"`

	// Number is the release's position among the releases of its subject. The server sets it.
	Number int `json:"number,omitempty"`
	// SubmittedAt is when the server accepted the release. The server sets it.
	SubmittedAt metav1.MicroTime `json:"submittedAt,omitzero"`
	// Token is the name of the token that submitted the release. The server sets it.
	Token string `json:"token,omitempty"`
	// Request locates the release as it was submitted, with its changes. The server sets it.
	Request *SealedRecord `json:"request,omitempty"`
}

// The values of [Change.Action].
const (
	// ActionReplace creates the object, or replaces the stored object's spec, labels and annotations.
	ActionReplace = "replace"
	// ActionCreate creates the object. The release fails if the object exists.
	ActionCreate = "create"
	// ActionUpdate sets the listed fields of the stored object. The release fails if the object does not exist.
	ActionUpdate = "update"
	// ActionSet creates the object, or sets the listed fields of the stored object.
	ActionSet = "set"
	// ActionDeclare is like ActionSet, and makes the object belong to the release's subject.
	// It also sets the fields that the object's previous declaration listed, which resets a field that has been dropped.
	ActionDeclare = "declare"
	// ActionDelete deletes the object, if it exists and has all the given labels.
	ActionDelete = "delete"
)

// Change is one change to one object.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Change struct {
	// Action is replace (the default), create, update, set, declare or delete.
	Action string `json:"action,omitempty"`
	// Object is the wanted object, with its kind and its name. Its namespace is the release's by default.
	// +kubebuilder:pruning:PreserveUnknownFields
	Object runtime.RawExtension `json:"object"`
	// Fields lists the fields to take from object, such as spec.requireToken or spec.env[MODE]. A listed field that
	// object lacks is cleared. Only update, set and declare take fields.
	Fields []string `json:"fields,omitempty"`
	// UnlessWorkflow marks a new route that nobody has asked for. It is left out if its function's code is a workflow.
	UnlessWorkflow bool `json:"unlessWorkflow,omitempty"`
}

// Rollback selects the earlier state that a release restores.
//
// +kubebuilder:pruning:PreserveUnknownFields
type Rollback struct {
	// To is the number of a project's release, or the name or number of a function's version.
	// If it is empty, the server sets it so as to go back one release.
	To string `json:"to,omitempty"`
}

// SealedRecord locates an encrypted record in the server's storage. No client can read such a record.
type SealedRecord struct {
	Sum string `json:"sum"`
	Key []byte `json:"key"`
}

// The values of [ReleaseStatus.Phase]. A release that has not reported a phase yet has the empty phase.
const (
	// ReleaseQueued means that the release waits for an earlier release that changes the same objects.
	ReleaseQueued   = "Queued"
	ReleaseBuilding = "Building"
	// ReleaseLoading means that new versions are being loaded as a trial.
	ReleaseLoading = "Loading"
	// ReleaseSwitching means that every trial has passed, and that the changes are being put into effect.
	ReleaseSwitching = "Switching"
	// ReleaseCanary means that the switch waits for a function's canary to end.
	ReleaseCanary = "Canary"
	// ReleaseUndoing means that the switch has failed, and that its changes are being reverted.
	ReleaseUndoing = "Undoing"

	ReleaseSucceeded = "Succeeded"
	// ReleaseUnchanged means that the release succeeded, and found nothing to change.
	ReleaseUnchanged = "Unchanged"
	ReleaseFailed    = "Failed"
)

// ReleaseStatus shows the progress and the outcome of a release. A restarted server resumes the release from this status.
//
// +kubebuilder:pruning:PreserveUnknownFields
type ReleaseStatus struct {
	// Phase is Queued, Building, Loading, Switching, Canary or Undoing, and finally Succeeded, Unchanged or Failed.
	Phase string `json:"phase,omitempty"`
	// Objects lists what the release does to each object. A large release lists only the first 200 objects, and puts
	// changed objects first.
	Objects []ReleasedObject `json:"objects,omitempty"`
	// ChangeCount is the number of objects that the release creates, updates or deletes.
	ChangeCount int `json:"changeCount,omitempty"`
	// SpansNamespaces is true if the release changes objects outside its own namespace.
	// A token that is limited to one namespace sees only the phase of such a release.
	SpansNamespaces bool `json:"spansNamespaces,omitempty"`
	// Build shows the build that the release waits for, or the build that failed.
	Build *ReleaseBuild `json:"build,omitempty"`
	// Canary shows the canary that the release waits for.
	Canary *VersionCanaryStatus `json:"canary,omitempty"`
	// Warnings lists problems that did not stop the release.
	Warnings []string `json:"warnings,omitempty"`
	// Journal locates the record of each object's state before and after the release. It is set when the switch begins.
	Journal *SealedRecord `json:"journal,omitempty"`
	// FinishedAt is when the release reached its final phase.
	FinishedAt metav1.Time `json:"finishedAt,omitzero"`

	// Conditions holds the Ready condition. It is true if the release has succeeded. If it is false, its message says why
	// the release failed.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// The values of [ReleasedObject.Effect].
const (
	EffectCreated   = "created"
	EffectUpdated   = "updated"
	EffectDeleted   = "deleted"
	EffectUnchanged = "unchanged"
)

// ReleasedObject describes what a release does to one object.
type ReleasedObject struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Effect is created, updated, deleted or unchanged.
	Effect string `json:"effect"`
	// PreviousVersion is the version of a function that served when the release began.
	PreviousVersion string `json:"previousVersion,omitempty"`
	// Runs says what Stoke chose to run in a function's code, and why. It is set if the release has loaded the function.
	Runs string `json:"runs,omitempty"`
}

// ReleaseBuild shows one build of a release.
type ReleaseBuild struct {
	// Package is the name of the package that is built.
	Package string `json:"package"`
	// Log is the last 64 KiB of the build's output.
	Log string `json:"log,omitempty"`
}

// ReleasePreview is the result of a dry run of a release. It is not a resource.
//
// +kubebuilder:object:generate=false
type ReleasePreview struct {
	// Diff is a unified diff of the objects that would change. It shows code as a checksum, and hides the values of Secrets.
	Diff string `json:"diff"`
}

// HasEnded reports whether the release is in its final phase.
func (r *Release) HasEnded() bool {
	return r.Status.Phase == ReleaseSucceeded || r.Status.Phase == ReleaseUnchanged || r.Status.Phase == ReleaseFailed
}

// GetConditions implements [Object].
func (r *Release) GetConditions() []metav1.Condition { return r.Status.Conditions }

// Default implements [Object].
func (r *Release) Default() {
	for i := range r.Spec.Changes {
		setDefault(&r.Spec.Changes[i].Action, ActionReplace)
	}
}

// maxSubjectLength leaves room for a release's number in its name.
const maxSubjectLength = 200

// Validate implements [Object]. It does not validate the objects in the changes.
func (r *Release) Validate() field.ErrorList {
	p := checkMetadata(&r.ObjectMeta, validateDNSSubdomain)
	spec := &r.Spec
	if len(validateDNSSubdomain(spec.Subject, false)) > 0 || len(spec.Subject) > maxSubjectLength {
		p.addInvalid(specPath.Child("subject"), spec.Subject, "must be up to 200 lower-case letters, digits, '-' and '.'")
	}
	if spec.Rollback != nil && (len(spec.Changes) > 0 || spec.Prune) {
		p = append(p, field.Forbidden(specPath.Child("rollback"), "cannot be combined with changes or prune"))
	}
	for i, change := range spec.Changes {
		path := specPath.Child("changes").Index(i)
		p.checkOneOf(path.Child("action"), change.Action, ActionReplace, ActionCreate, ActionUpdate, ActionSet, ActionDeclare, ActionDelete)
		takesFields := change.Action == ActionUpdate || change.Action == ActionSet || change.Action == ActionDeclare
		if len(change.Fields) > 0 && !takesFields {
			p = append(p, field.Forbidden(path.Child("fields"), "only update, set and declare take fields"))
		}
	}
	return field.ErrorList(p)
}
