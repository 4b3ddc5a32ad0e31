package local

import (
	"cmp"
	"io"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/textfile"
)

// This file finds the proxies and package registries that the operator has configured.
// The firewall lets every sandbox reach them, even if they are on the server's machine.

var (
	// registryVariableName matches the name of a variable that probably holds the URL of a proxy or a package registry.
	registryVariableName = regexp.MustCompile(`(?i)proxy|registry|index|mirror`)
	// commentLine matches a comment in a settings file, such as .npmrc or pip.conf.
	commentLine = regexp.MustCompile(`(?m)^[ \t]*[#;].*$`)
	// urlInText matches an HTTP or SOCKS URL, up to the start of its path.
	urlInText = regexp.MustCompile(`(?i)\b(?:https?|socks[45][ah]?)://[^\s,|"'/]+`)

	defaultPorts = map[string]string{"http": "80", "https": "443"}
)

// proxiesAndRegistries returns the host and port of every configured proxy and package registry, sorted.
// It looks for URLs in the server's variables, in buildVariables, and in any settings file that those variables name.
func proxiesAndRegistries(buildVariables map[string]string) (services []v1.LocalService) {
	var settingsFiles []string
	for name, value := range proxyAndRegistryVariables(buildVariables) {
		if isProxyVariable(name) && value != "" && !strings.Contains(value, "://") {
			value = "http://" + value
		}
		services = append(services, servicesInText(value)...)
		settingsFiles = append(settingsFiles, possiblePaths(value)...)
	}
	for _, path := range settingsFiles {
		settings := commentLine.ReplaceAllString(readSettingsFile(path), "")
		services = append(services, servicesInText(settings)...)
	}
	slices.Sort(services)
	return slices.Compact(services)
}

// proxyAndRegistryVariables returns the server's variables and the build variables that may name a proxy or a registry.
func proxyAndRegistryVariables(buildVariables map[string]string) map[string]string {
	variables := buildSettingVariables()
	for _, name := range inheritedVariables {
		if isProxyVariable(name) {
			variables[name] = os.Getenv(name)
		}
	}
	for name, value := range buildVariables {
		if isBuildSetting(name) || registryVariableName.MatchString(name) {
			variables[name] = value
		}
	}
	return variables
}

func isProxyVariable(name string) bool {
	return slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}, strings.ToUpper(name))
}

// readSettingsFile returns the first 64 KiB of a text file. It returns an empty string if path is not a readable regular file.
func readSettingsFile(path string) string {
	const maxBytes = 64 << 10
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxBytes)) // After a read error, the part that was read is used.
	return string(textfile.Decode(text))
}

// servicesInText returns the host and port of each HTTP or SOCKS URL in a text.
func servicesInText(text string) (services []v1.LocalService) {
	const socksPort = "1080"
	for _, match := range urlInText.FindAllString(text, -1) {
		parsed, err := url.Parse(match)
		if err != nil || parsed.Hostname() == "" {
			continue
		}
		port := cmp.Or(parsed.Port(), defaultPorts[parsed.Scheme], socksPort)
		services = append(services, v1.LocalService(net.JoinHostPort(parsed.Hostname(), port)))
	}
	return services
}
