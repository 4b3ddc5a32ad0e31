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

// maxWarnings is the most Warning headers in one response. Clients reject a response whose headers are too large.
const maxWarnings = 50

// persistentWarningCode is the code that the Kubernetes API puts in every Warning header.
const persistentWarningCode = 299

// warn adds a Warning header to the response, in the format that Kubernetes uses. Its text is "subject: message".
func warn(w http.ResponseWriter, subject, message string) {
	text := strings.Map(controlToSpace, fmt.Sprintf("%s: %.500s", subject, message))
	header, err := utilnet.NewWarningHeader(persistentWarningCode, "-", text)
	if err == nil && len(w.Header()["Warning"]) < maxWarnings {
		w.Header().Add("Warning", header)
	}
}

func controlToSpace(char rune) rune {
	if unicode.IsControl(char) {
		return ' '
	}
	return char
}

// describe returns an object's kind and name as messages spell them, such as "function hello".
func describe(obj v1.Object) string { return kind.Of(obj).Noun + " " + obj.GetName() }
