package v1

// The values of [ServerInfo.Backend].
const (
	BackendLocal      = "local"
	BackendKubernetes = "kubernetes"
)
