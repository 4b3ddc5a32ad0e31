// Package s3test runs a real S3 server, SeaweedFS, for tests.
package s3test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/stokefn/stoke/internal/stoketest"
)

const (
	bucket       = "archives"
	startTimeout = 2 * time.Minute
	// identities is the server's list of users. With no user configured, the server would accept any credentials.
	identities = `{"identities": [{"name": "test", "actions": ["Admin"], "credentials": [{"accessKey": %q, "secretKey": %q}]}]}`
)

// A Server describes a running S3 server. URL is the address of its only bucket, which starts empty.
type Server struct {
	URL                  string
	AccessKey, SecretKey string
}

// Start starts a server on host, which must be an address of this machine. The server is stopped when the test ends.
func Start(tb testing.TB, host string) Server {
	tb.Helper()
	stoketest.Need(tb, stoketest.SeaweedFS)
	s := Server{AccessKey: rand.Text(), SecretKey: rand.Text()}
	dir := stoketest.Dir(tb, map[string]string{"s3.json": fmt.Sprintf(identities, s.AccessKey, s.SecretKey)})
	args := []string{
		"-logtostderr", "server", "-s3", "-ip=" + host, "-ip.bind=" + host, "-dir=" + dir,
		"-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=256",
		"-volume.max=64", "-volume.minFreeSpace=0",
	}
	services := []string{"s3", "master", "volume", "filer"}
	ports := make([]string, 2*len(services))
	for i := range ports {
		ports[i] = stoketest.FreePort(tb, host)
	}
	for i, service := range services {
		args = append(args, "-"+service+".port="+ports[2*i], "-"+service+".port.grpc="+ports[2*i+1])
		// SeaweedFS has no flag for the path of this socket, and does not delete the socket when it is killed.
		tb.Cleanup(func() { _ = os.Remove("/tmp/seaweedfs-" + service + "-grpc-" + ports[2*i+1] + ".sock") })
	}
	endpoint := net.JoinHostPort(host, ports[0])
	s.URL = "http://" + endpoint + "/" + bucket

	log, err := os.Create(filepath.Join(dir, "log"))
	stoketest.Must(tb, err)
	defer log.Close()
	cmd := exec.Command("weed", args...)
	cmd.Dir = dir
	cmd.Stdout = log
	cmd.Stderr = log
	// Replace the environment, so that SeaweedFS does not pick up the user's settings and credentials.
	cmd.Env = []string{"HOME=" + dir}
	stoketest.Must(tb, cmd.Start())
	running, exited := context.WithCancel(context.Background())
	go func() {
		_ = cmd.Wait()
		exited()
	}()
	tb.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-running.Done()
	})

	if err := s.waitUntilReady(running, endpoint); err != nil {
		output, _ := os.ReadFile(log.Name())
		tb.Fatalf("SeaweedFS did not become usable: %v\n%s", err, output)
	}
	return s
}

// waitUntilReady probes the server until two consecutive probes succeed. One probe is not enough:
// a new server accepts its first write, and then blocks the next write for about 15 seconds while it starts up.
func (s Server) waitUntilReady(ctx context.Context, endpoint string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	client, err := minio.NewCore(endpoint, &minio.Options{Creds: credentials.NewStaticV4(s.AccessKey, s.SecretKey, ""), MaxRetries: 1})
	if err != nil {
		return err
	}
	for {
		err := probe(ctx, client)
		if err == nil {
			err = probe(ctx, client)
		}
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// probe creates the bucket if necessary, and then writes, reads and deletes an object.
func probe(ctx context.Context, client *minio.Core) error {
	const key = "ready"
	err := client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{})
	if err != nil && minio.ToErrorResponse(err).StatusCode != http.StatusConflict {
		return err
	}
	if _, err := client.PutObject(ctx, bucket, key, strings.NewReader(key), int64(len(key)), "", "", minio.PutObjectOptions{}); err != nil {
		return err
	}
	body, _, _, err := client.GetObject(ctx, bucket, key, minio.GetObjectOptions{})
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err := io.ReadAll(body); err != nil {
		return err
	}
	return client.RemoveObject(ctx, bucket, key, minio.RemoveObjectOptions{})
}
