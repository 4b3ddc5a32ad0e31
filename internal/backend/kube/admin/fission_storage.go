package admin

import (
	"cmp"
	"context"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stokefn/stoke/internal/backend/kube"
)

// These constants describe Fission's storage service, which holds the archives of Fission's packages.
const (
	storageService = "storagesvc"
	storagePort    = "8000"
	archivePath    = "/v1/archive"
)

var services = kube.Resource{APIVersion: "v1", Plural: "services"}

// Fission reads the resources of a cluster that runs Fission. It downloads their archives from Fission's storage service, through a forwarded port.
type Fission struct {
	Cluster *Cluster
	// Namespace is the namespace that Fission is installed in.
	// If it is empty, OpenArchive takes it from the host name in the first archive URL.
	Namespace string

	// localPort is the forwarded port. It is zero until OpenArchive has connected.
	localPort uint16
	// signingKey signs requests to the service. It is nil if Fission's internal authentication is off.
	signingKey []byte
}

// notStoredError means that the storage service does not have an archive. It matches fs.ErrNotExist.
type notStoredError struct{}

func (notStoredError) Error() string { return "it is not in Fission's storage" }
func (notStoredError) Unwrap() error { return fs.ErrNotExist }

// StoresArchive reports whether an archive's URL points to Fission's storage service.
func (*Fission) StoresArchive(archiveURL string) bool {
	parsed, err := url.Parse(archiveURL)
	if err != nil {
		return false
	}
	service, _, _ := strings.Cut(parsed.Hostname(), ".")
	return service == storageService && parsed.Path == archivePath
}

// OpenArchive downloads the archive at a URL for which [Fission.StoresArchive] is true. The first call forwards
// a port to the storage service. Later calls reuse that port, which closes when the first call's ctx ends.
func (f *Fission) OpenArchive(ctx context.Context, archiveURL string) (io.ReadCloser, error) {
	parsed, err := url.Parse(archiveURL)
	if err != nil {
		return nil, err
	}
	if f.localPort == 0 {
		f.Namespace = cmp.Or(f.Namespace, namespaceOfHost(parsed.Hostname()))
		if err := f.connect(ctx); err != nil {
			return nil, fmt.Errorf("cannot reach Fission's storage in namespace %s: %w\n"+
				"Take the dump while Fission is installed, and name its namespace with --fission-namespace", f.Namespace, err)
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint("http://127.0.0.1:", f.localPort, parsed.RequestURI()), nil)
	if err != nil {
		return nil, err
	}
	if f.signingKey != nil {
		f.sign(req, time.Now().Unix())
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return nil, notStoredError{}
	}
	return nil, errors.New("the storage service answered " + resp.Status)
}

// namespaceOfHost returns the namespace in a host name such as SERVICE.NAMESPACE.svc, or "fission" for a bare service name.
func namespaceOfHost(host string) string {
	parts := strings.Split(host, ".")
	if len(parts) < 2 {
		return "fission"
	}
	return parts[1]
}

// connect loads the signing key, and forwards a local port to a ready pod of the storage service.
func (f *Fission) connect(ctx context.Context) error {
	if err := f.loadSigningKey(ctx); err != nil {
		return err
	}
	var service corev1.Service
	if err := f.Cluster.Get(ctx, services.Path(f.Namespace, storageService), nil, &service); err != nil {
		return err
	}
	var pods corev1.PodList
	query := url.Values{"labelSelector": {labels.FormatLabels(service.Spec.Selector)}}
	if err := f.Cluster.Get(ctx, kube.Pods.Path(f.Namespace), query, &pods); err != nil {
		return err
	}
	i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return kube.IsReady(&pod) })
	if i < 0 {
		return errors.New("none of its pods is ready")
	}
	var err error
	f.localPort, err = forwardPort(ctx, f.Cluster, &pods.Items[i], storagePort)
	return err
}

// loadSigningKey derives the storage service's key from Fission's internal authentication Secret, if that Secret exists.
func (f *Fission) loadSigningKey(ctx context.Context) error {
	var secret corev1.Secret
	err := f.Cluster.Get(ctx, kube.Secrets.Path(f.Namespace, "fission-internal-auth"), nil, &secret)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	f.signingKey, err = hkdf.Key(sha256.New, secret.Data["secret"], nil, "fission-internal-v1:"+storageService, sha256.Size)
	return err
}

// sign adds the HMAC headers that Fission's internal authentication requires to a request that has no body.
func (f *Fission) sign(req *http.Request, unixSeconds int64) {
	bodyHash := sha256.Sum256(nil)
	startOfMinute := unixSeconds - unixSeconds%60
	mac := hmac.New(sha256.New, f.signingKey)
	fmt.Fprintf(mac, "%s\n%s\n%x\n%d", req.Method, req.URL.RequestURI(), bodyHash, startOfMinute)
	req.Header.Set("X-Fission-Auth-Timestamp", strconv.FormatInt(unixSeconds, 10))
	req.Header.Set("X-Fission-Auth-Signature", hex.EncodeToString(mac.Sum(nil)))
}
