package apiserver

import (
	"fmt"
	"net/http"
	"strings"
	"unicode"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	v1 "github.com/stokefn/stoke/api/v1"
	"github.com/stokefn/stoke/internal/resource/kind"
)

// maxWarnings keeps the response's headers within what clients accept.
const maxWarnings = 50

// warn adds a Warning header, as Kubernetes does.
func warn(w http.ResponseWriter, about, message string) {
	text := strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, fmt.Sprintf("%s: %.500s", about, message))
	if header, err := utilnet.NewWarningHeader(299, "-", text); err == nil && len(w.Header()["Warning"]) < maxWarnings {
		w.Header().Add("Warning", header)
	}
}

func title(obj v1.Object) string { return kind.Of(obj).Noun + " " + obj.GetName() }
