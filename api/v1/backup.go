package v1

// These are the names of the parts of a backup of durable data.
const (
	// BackupState holds the keys of the functions' state.
	BackupState = "state"
	// BackupQueue holds queued events, dead letters and dedup keys.
	BackupQueue = "queue"
	// BackupRuns holds the runs of workflows, with their histories.
	BackupRuns = "runs"
	// BackupTokens holds the hashes of the API's tokens. Only a token with no limits gets this part.
	BackupTokens = "tokens"
)

const (
	// BackupIDHeader carries the id that the backups of one server process share. A server uses the id to restore
	// each of their events only once.
	BackupIDHeader = "X-Stoke-Backup-Id"
	// BackupNamespacesHeader lists the namespaces that have records in a backup, with spaces between them.
	BackupNamespacesHeader = "X-Stoke-Backup-Namespaces"
)

// RestoredData counts what has been restored from one part of a backup. It is not a resource.
//
// +kubebuilder:object:generate=false
type RestoredData struct {
	Keys        int `json:"keys,omitempty"`
	Events      int `json:"events,omitempty"`
	DeadLetters int `json:"deadLetters,omitempty"`
	Runs        int `json:"runs,omitempty"`
	Tokens      int `json:"tokens,omitempty"`
}
