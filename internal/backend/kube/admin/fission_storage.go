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

const (
	storageService = "storagesvc"
	archivePath    = "/v1/archive"
)

// FissionStorage reads from Fission's storage service, through a forwarded port.
type FissionStorage struct {
	Cluster *Cluster
	// Namespace is Fission's. Without it, that is taken from the first URL.
	Namespace string

	port uint16
	key  []byte
}

// ErrNotStored says that the storage service has lost an archive.
var ErrNotStored = errors.New("it is not in Fission's storage")

// InFissionStorage reports whether an archive's URL leads there.
func InFissionStorage(archiveURL string) bool {
	u, err := url.Parse(archiveURL)
	return err == nil && strings.Split(u.Hostname(), ".")[0] == storageService && u.Path == archivePath
}

// Open returns the archive at such a URL. The port stays open for as long as the first ctx lasts.
func (s *FissionStorage) Open(ctx context.Context, archiveURL string) (io.ReadCloser, error) {
	u, err := url.Parse(archiveURL)
	if err != nil {
		return nil, err
	}
	if s.port == 0 {
		s.Namespace = cmp.Or(s.Namespace, strings.Split(u.Hostname()+".fission", ".")[1])
		if err := s.connect(ctx); err != nil {
			return nil, fmt.Errorf("cannot reach Fission's storage in namespace %s: %w\nTake the dump while Fission is installed, and name its namespace with --fission-namespace", s.Namespace, err)
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint("http://127.0.0.1:", s.port, u.RequestURI()), nil)
	if err != nil {
		return nil, err
	}
	if s.key != nil {
		s.sign(req, time.Now().Unix())
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, err
	} else if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return nil, ErrNotStored
	}
	return nil, errors.New("the storage service answered " + resp.Status)
}

func (s *FissionStorage) connect(ctx context.Context) error {
	var secret corev1.Secret
	err := s.Cluster.Get(ctx, kube.Secrets.Path(s.Namespace, "fission-internal-auth"), nil, &secret)
	if err == nil {
		s.key, err = hkdf.Key(sha256.New, secret.Data["secret"], nil, "fission-internal-v1:"+storageService, sha256.Size)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}

	var service corev1.Service
	if err := s.Cluster.Get(ctx, kube.Resource{APIVersion: "v1", Plural: "services"}.Path(s.Namespace, storageService), nil, &service); err != nil {
		return err
	}
	var pods corev1.PodList
	if err := s.Cluster.Get(ctx, kube.Pods.Path(s.Namespace), url.Values{"labelSelector": {labels.FormatLabels(service.Spec.Selector)}}, &pods); err != nil {
		return err
	}
	i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return kube.IsReady(&pod) })
	if i < 0 {
		return errors.New("none of its pods is ready")
	}
	s.port, err = forward(ctx, s.Cluster.Config, kube.Pods.Path(s.Namespace, pods.Items[i].Name, "portforward"), "8000")
	return err
}

func (s *FissionStorage) sign(req *http.Request, now int64) {
	mac := hmac.New(sha256.New, s.key)
	fmt.Fprintf(mac, "%s\n%s\n%x\n%d", req.Method, req.URL.RequestURI(), sha256.Sum256(nil), now-now%60)
	req.Header.Set("X-Fission-Auth-Timestamp", strconv.FormatInt(now, 10))
	req.Header.Set("X-Fission-Auth-Signature", hex.EncodeToString(mac.Sum(nil)))
}
