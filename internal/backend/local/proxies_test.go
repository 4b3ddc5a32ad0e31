package local

import (
	"os"
	"strings"
	"testing"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/stoketest"
)

func TestTheServersProxiesAndRegistriesAreFound(t *testing.T) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if isProxyVariable(name) || buildSettingVariables()[name] != "" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("https_proxy", "127.0.0.1:3128")
	t.Setenv("GOPROXY", "http://localhost:3000,HTTPS://user:password@go.test/path|direct")
	const npmrc = "\ufeffregistry=http://[::1]:4873/\r\n" +
		"@shop:registry=\"http://npm.test\"\r\n" +
		"; registry=http://localhost:1\r\n"
	t.Setenv("NPM_CONFIG_USERCONFIG", stoketest.File(t, "npmrc", npmrc))
	t.Setenv("DATABASE_URL", "http://localhost:5984")
	got := proxiesAndRegistries(map[string]string{"PIP_INDEX_URL": "http://127.0.0.1:3141/simple", "SEARCH_URL": "http://localhost:9200"})
	want := []v1.LocalService{"127.0.0.1:3128", "127.0.0.1:3141", "[::1]:4873", "go.test:443", "localhost:3000", "npm.test:80"}
	stoketest.Equal(t, "the services", got, want)
}
