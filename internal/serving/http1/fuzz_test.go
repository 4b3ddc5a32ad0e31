package http1

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"
)

// To search for more inputs, run: go test ./internal/serving/http1 -fuzz FuzzRequest

var (
	requestLines = []string{
		"GET / HTTP/1.1", "POST /a/b?c=d&e HTTP/1.1", "HEAD /%2f%41? HTTP/1.1", "get //x/../y#z HTTP/1.1", "M-SEARCH /é HTTP/1.1",
		"GET /%zz HTTP/1.1", "GET / HTTP/1.0", "GET  / HTTP/1.1", "GET / HTTP/1.1 ", "GET /\tx HTTP/1.1", "GET /a\nb HTTP/1.1", "",
		"GET http://other/ HTTP/1.1", "OPTIONS * HTTP/1.1", "CONNECT /a HTTP/1.1", "PRI * HTTP/2.0", "G(T / HTTP/1.1",
	}
	statusLines = []string{
		"HTTP/1.1 200 OK", "HTTP/1.1 404", "HTTP/1.1 599 ", "HTTP/1.1 201  Made it", "HTTP/1.1 204 No Content", "HTTP/1.1 304 Not Modified",
		"HTTP/1.1 100 Continue", "HTTP/1.0 200 OK", "HTTP/1.1  200 OK", "HTTP/1.1 +20 OK", "HTTP/1.1 2000 OK", "HTTP/1.1 200 O\nK",
	}
	fieldLines = []string{
		"Content-Length: 3", "content-length:3", "Content-Length: 0", "Content-Length: 003 ", "Content-Length: 300", "Accept: a", "accept:\tb ",
		"X_y: é", "Empty:", "Connection: close", "Connection: keep-alive, Accept", "Trailer: Sum", "Cache-Control: x", "Pragma: no-cache",
		"Content-Length: +3", "Content-Length: -1", "Content-Length: 3, 3", "Content-Length: 0x3", "Content-Length:", "Content-Length : 3",
		"Content-Length: 99999999999999999999", "Transfer-Encoding: chunked", "transfer-encoding:\x0bchunked", "Transfer-Encoding: identity",
		" folded", "\tContent-Length: 3", "A: b\nContent-Length: 3", "A: b\rContent-Length: 3", "A: \x00", ": x", "no colon", "\n",
		"Host: other", "Host: a b", "Expect: 100-continue", "Upgrade: websocket",
	}
)

// randomMessage joins a first line, a few fields and a body. It prefers the lines at the start of each list, which are valid.
func randomMessage(random *rand.Rand, firstLines []string, fixedField string) string {
	pick := func(choices []string) string { return choices[random.IntN(1+random.IntN(len(choices)))] }
	message := pick(firstLines) + "\r\n" + fixedField
	for range random.IntN(4) {
		message += pick(fieldLines) + pick([]string{"\r\n", "\r\n", "\r\n", "\r\n", "\r\n", "\n", "\r"})
	}
	return message + "\r\n" + pick([]string{"abcGET / HTTP/1.1\r\n\r\n", "1\r\na\r\n0\r\n\r\n", "a", ""})
}

// bufferedReader returns a reader that has buffered as much of a text as a connection's reader could.
func bufferedReader(text string) *bufio.Reader {
	reader := bufio.NewReaderSize(strings.NewReader(text), readBufferSize)
	_, _ = reader.Peek(1)
	return reader
}

// describeRest reads a message's body, and then what follows the message.
func describeRest(body io.Reader, reader *bufio.Reader) string {
	content, err := io.ReadAll(body)
	following, _ := io.ReadAll(reader)
	return fmt.Sprintf("body %q, error %v, followed by %q", content, err, following)
}

func describeRequest(r *http.Request) string {
	return fmt.Sprintf("%q %q %#v %q %d.%d host %q, header %q, length %d %q, close %v, trailer %q",
		r.Method, r.RequestURI, *r.URL, r.Proto, r.ProtoMajor, r.ProtoMinor, r.Host, r.Header, r.ContentLength, r.TransferEncoding, r.Close, r.Trailer)
}

// readAsNetHTTP reads a request, and applies the checks that the server in net/http adds to [http.ReadRequest].
func readAsNetHTTP(reader *bufio.Reader) (*http.Request, error) {
	request, err := http.ReadRequest(reader)
	if err != nil {
		return nil, err
	}
	isValid := httpguts.ValidHostHeader(request.Host)
	for name, values := range request.Header {
		isValid = isValid && httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(strings.Join(values, ""))
	}
	if !isValid {
		return nil, fmt.Errorf("a field is not valid in %q", request.Header)
	}
	return request, nil
}

// compareRequest fails unless the fast path leaves the input untouched, or agrees with net/http. It reports whether the request is plain.
func compareRequest(t *testing.T, parser *headParser, input string) bool {
	reader := bufferedReader(input)
	ours, isPlain := parser.readRequestHead(reader)
	if !isPlain {
		if left, _ := io.ReadAll(reader); string(left) != input {
			t.Fatalf("%q is not plain, but only %q is left for net/http", input, left)
		}
		return false
	}
	standardReader := bufferedReader(input)
	standard, err := readAsNetHTTP(standardReader)
	if err != nil {
		t.Fatalf("%q is plain, but net/http refuses it: %v", input, err)
	}
	got := describeRequest(&ours) + describeRest(&body{reader: reader, remaining: ours.ContentLength}, reader)
	want := describeRequest(standard) + describeRest(standard.Body, standardReader)
	if got != want {
		t.Fatalf("for %q\nthe fast path has %s\nbut net/http has %s", input, got, want)
	}
	return true
}

// compareResponse fails unless a [ResponseReader] agrees with net/http. It reports whether the response is plain.
func compareResponse(t *testing.T, responses *ResponseReader, method, input string) (isPlain bool) {
	describe := func(read func(*bufio.Reader, *http.Request) (*http.Response, error)) string {
		reader := bufferedReader(input)
		r, err := read(reader, &http.Request{Method: method})
		if err != nil {
			return err.Error()
		}
		defer r.Body.Close()
		isPlain = isPlain || r == &responses.response
		return fmt.Sprintf("%q %d %q header %q, length %d %q, close %v, empty %v, trailer %q",
			r.Status, r.StatusCode, r.Proto, r.Header, r.ContentLength, r.TransferEncoding, r.Close, r.Body == http.NoBody, r.Trailer) + describeRest(r.Body, reader)
	}
	if got, want := describe(responses.Read), describe(http.ReadResponse); got != want {
		t.Fatalf("for %q\nthe fast path has %s\nbut net/http has %s", input, got, want)
	}
	return isPlain
}

func TestRandomMessagesAreReadAsNetHTTPReadsThem(t *testing.T) {
	const count = 10_000
	random := rand.New(rand.NewPCG(1, 2))
	var parser headParser
	var responses ResponseReader
	plain := map[string]int{}
	for range count {
		if compareRequest(t, &parser, randomMessage(random, requestLines, "Host: h\r\n")) {
			plain["requests"]++
		}
		method := []string{http.MethodGet, http.MethodPost, http.MethodHead}[random.IntN(3)]
		if compareResponse(t, &responses, method, randomMessage(random, statusLines, "")) {
			plain["responses"]++
		}
	}
	for _, kind := range []string{"requests", "responses"} {
		if plain[kind] < count/50 || plain[kind] > count/2 {
			t.Errorf("%d of %d %s were plain, want many of each sort", plain[kind], count, kind)
		}
	}
}

func addSeeds(f *testing.F, firstLines []string, fixedField string) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 100 {
		f.Add([]byte(randomMessage(random, firstLines, fixedField)))
	}
}

func FuzzRequest(f *testing.F) {
	addSeeds(f, requestLines, "Host: h\r\n")
	f.Fuzz(func(t *testing.T, input []byte) { compareRequest(t, &headParser{}, string(input)) })
}

func FuzzResponse(f *testing.F) {
	addSeeds(f, statusLines, "")
	f.Fuzz(func(t *testing.T, input []byte) { compareResponse(t, &ResponseReader{}, http.MethodGet, string(input)) })
}
