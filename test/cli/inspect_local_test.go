//go:build !cluster

package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/stokefn/stoke/internal/stoketest"
	"github.com/stokefn/stoke/test/harness"
)

// debugTimeout limits a whole debugging session, so that a message that never comes fails the test and does not hang it.
const debugTimeout = time.Minute

// A debuggedFunction is a function that stoke dev --inspect is running.
type debuggedFunction struct {
	t      *testing.T
	stoke  *stoketest.Server
	readTo func(text string) string
	// address is the debugger's address, and url is the function's URL.
	address, url string
}

func startDebugging(t *testing.T, stoke *stoketest.Server, path string, flags ...string) *debuggedFunction {
	// Many apps set HOSTNAME, which must not keep stoke dev from recognizing the instance.
	args := append([]string{"dev", path, "--listen=127.0.0.1:0", "--inspect=0", "-e", "HOSTNAME=localhost"}, flags...)
	readTo := harness.Follow(t, stoke.Command(args...))
	_, address, _ := strings.Cut(readTo("Attach a debugger"), " at ")
	return &debuggedFunction{t: t, stoke: stoke, readTo: readTo, address: address, url: readTo("http://")}
}

// get starts a request, and returns a channel for its response.
func (f *debuggedFunction) get(url string) <-chan stoketest.Response {
	req, err := http.NewRequestWithContext(f.t.Context(), http.MethodGet, url, nil)
	stoketest.Must(f.t, err)
	response := make(chan stoketest.Response, 1)
	go func() { response <- f.stoke.Do(req) }()
	return response
}

// save writes a file, and waits until stoke dev prints a text.
func (f *debuggedFunction) save(path, content, text string) {
	f.t.Helper()
	stoketest.Must(f.t, os.WriteFile(path, []byte(content), 0o644))
	f.readTo(text)
}

// webSocketURL discovers the URL of Node's inspector, as editors do.
func (f *debuggedFunction) webSocketURL() string {
	var targets []struct{ WebSocketDebuggerURL string }
	list := (<-f.get("http://" + f.address + "/json/list")).Expect(f.t, http.StatusOK, "ws://"+f.address+"/")
	stoketest.Must(f.t, json.Unmarshal([]byte(list.Body), &targets))
	return targets[0].WebSocketDebuggerURL
}

// An editor is a client of either debugging protocol.
type editor struct {
	t       *testing.T
	send    func(method string, arguments map[string]any)
	receive func() (json.RawMessage, error)
}

// await reads messages up to the first message that matches a regular expression, and returns the expression's last group.
func (e editor) await(pattern string) string {
	e.t.Helper()
	expression := regexp.MustCompile(pattern)
	var seen []string
	for {
		message, err := e.receive()
		if err != nil {
			e.t.Fatalf("no message matched %s: %v\n%s", pattern, err, strings.Join(seen, "\n"))
		}
		if match := expression.FindSubmatch(message); match != nil {
			return string(match[len(match)-1])
		}
		seen = append(seen, fmt.Sprintf("%.300s", message))
	}
}

// connectToInspector connects in the Chrome DevTools Protocol.
func connectToInspector(t *testing.T, url string) editor {
	ctx, cancel := context.WithTimeout(t.Context(), debugTimeout)
	t.Cleanup(cancel)
	conn, _, err := websocket.Dial(ctx, url, nil) //nolint:bodyclose // Dial closes the body.
	stoketest.Must(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	id := 0
	send := func(method string, params map[string]any) {
		id++
		stoketest.Must(t, wsjson.Write(ctx, conn, map[string]any{"id": id, "method": method, "params": params}))
	}
	receive := func() (json.RawMessage, error) {
		_, message, err := conn.Read(ctx)
		return message, err
	}
	return editor{t, send, receive}
}

// connectToAdapter connects in the Debug Adapter Protocol.
func connectToAdapter(t *testing.T, address string) editor {
	conn, err := net.Dial("tcp", address)
	stoketest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	stoketest.Must(t, conn.SetDeadline(time.Now().Add(debugTimeout)))
	seq := 0
	send := func(command string, arguments map[string]any) {
		seq++
		request, err := json.Marshal(map[string]any{"seq": seq, "type": "request", "command": command, "arguments": arguments})
		stoketest.Must(t, err)
		_, err = fmt.Fprintf(conn, "Content-Length: %d\r\n\r\n%s", len(request), request)
		stoketest.Must(t, err)
	}
	reader := bufio.NewReader(conn)
	receive := func() (json.RawMessage, error) {
		var length int
		if _, err := fmt.Fscanf(reader, "Content-Length: %d\n\n", &length); err != nil {
			return nil, err
		}
		message := make([]byte, length)
		_, err := io.ReadFull(reader, message)
		return message, err
	}
	return editor{t, send, receive}
}

func TestInspectStopsAtNodeBreakpointsAcrossReloads(t *testing.T) {
	stoke := harness.StartEmptyServer(t)
	for name, test := range map[string]struct {
		deployed, export string
		flags            []string
	}{
		"a directory":                    {deployed: ".", export: "module.exports ="},
		"one ES module, with no sandbox": {deployed: "index.js", export: "export default", flags: []string{"--sandbox=off"}},
	} {
		t.Run(name, func(t *testing.T) {
			code := func(word string) string {
				return fmt.Sprintf("%s async () => {\n  const word = '%s';\n  return word;\n};\n", test.export, word)
			}
			dir := filepath.Join(stoketest.Dir(t, map[string]string{"shop/index.js": code("first")}), "shop")
			script := filepath.Join(dir, "index.js")
			fn := startDebugging(t, stoke, filepath.Join(dir, test.deployed), test.flags...)
			url := fn.webSocketURL()

			attach := func(key, value string) editor {
				inspector := connectToInspector(t, url)
				inspector.send("Debugger.enable", nil)
				inspector.await(`Debugger.scriptParsed.*"url":"file://` + regexp.QuoteMeta(script) + `"`)
				inspector.send("Debugger.setBreakpointByUrl", map[string]any{key: value, "lineNumber": 2})
				inspector.await(`"breakpointId".*"lineNumber":2`)
				return inspector
			}
			pause := func(inspector editor, word string) <-chan stoketest.Response {
				response := fn.get(fn.url)
				frame := inspector.await(`Debugger.paused.*?"callFrameId":"([^"]+)"`)
				inspector.send("Debugger.evaluateOnCallFrame", map[string]any{"callFrameId": frame, "expression": "word"})
				stoketest.Equal(t, "the variable", inspector.await(`"result".*"value":"(\w+)"`), word)
				return response
			}

			inspector := attach("url", "file://"+script)
			fn.save(script, "not valid(", "SyntaxError")
			response := pause(inspector, "first")
			// The reload disconnects the editor, and that resumes the paused request.
			fn.save(script, code("second"), "Reloaded")
			(<-response).Expect(t, http.StatusOK, "first")

			stoketest.Equal(t, "the WebSocket's URL", fn.webSocketURL(), url)
			inspector = attach("urlRegex", regexp.QuoteMeta(script)+`($|\?)`)
			response = pause(inspector, "second")
			inspector.send("Debugger.resume", nil)
			(<-response).Expect(t, http.StatusOK, "second")
		})
	}
}

func TestInspectKeepsPythonBreakpointsAcrossReloads(t *testing.T) {
	stoketest.Need(t, stoketest.Debugpy)
	stoke := harness.StartEmptyServer(t)
	code := func(word string) string { return fmt.Sprintf("def main():\n    word = '%s'\n    return word\n", word) }
	script := stoketest.File(t, "greet.py", code("first"))
	fn := startDebugging(t, stoke, script)

	adapter := connectToAdapter(t, fn.address)
	adapter.send("initialize", map[string]any{"adapterID": "debugpy", "pathFormat": "path", "linesStartAt1": true})
	adapter.await(`"command":"initialize"`)
	adapter.send("attach", map[string]any{"pathMappings": []any{map[string]any{"localRoot": filepath.Dir(script), "remoteRoot": "."}}})
	adapter.await(`"event":"initialized"`)
	adapter.send("setBreakpoints", map[string]any{"source": map[string]any{"path": script}, "breakpoints": []any{map[string]any{"line": 3}}})
	adapter.await(`"verified":true`)
	adapter.send("configurationDone", map[string]any{})
	adapter.await(`"command":"attach"`)

	pause := func(word string) (thread json.Number, response <-chan stoketest.Response) {
		response = fn.get(fn.url)
		thread = json.Number(adapter.await(`"event":"stopped".*"threadId":(\d+)`))
		adapter.send("stackTrace", map[string]any{"threadId": thread})
		frame := adapter.await(`"stackFrames":\[\{"id":(\d+),[^}]*"line":3,[^}]*"path":"` + regexp.QuoteMeta(script) + `"`)
		adapter.send("evaluate", map[string]any{"frameId": json.Number(frame), "expression": "word"})
		stoketest.Equal(t, "the variable", adapter.await(`"result":"'(\w+)'"`), word)
		return thread, response
	}

	thread, response := pause("first")
	fn.save(script, code("second"), "Reloaded")
	adapter.await(`"event":"continued".*"threadId":` + thread.String())
	(<-response).Expect(t, http.StatusOK, "first")

	thread, response = pause("second")
	adapter.send("continue", map[string]any{"threadId": thread})
	(<-response).Expect(t, http.StatusOK, "second")
}

func TestInspectSaysHowToInstallDebugpy(t *testing.T) {
	stoketest.Need(t, stoketest.Python)
	stoke := harness.StartEmptyServer(t)
	environment := t.TempDir()
	stoketest.Must(t, exec.Command("python3", "-m", "venv", "--without-pip", environment).Run())
	cmd := stoke.Command("dev", stoketest.File(t, "greet.py", "def main(): return 'Hello'"), "--listen=127.0.0.1:0", "--inspect=0")
	cmd.Env = append(cmd.Env, "PYTHONPATH=", "PATH="+filepath.Join(environment, "bin"))
	readTo := harness.Follow(t, cmd)
	stoketest.Contains(t, readTo("debugpy is not installed"), environment+"/bin/python3 -m pip install debugpy")
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, readTo("http://"), nil)
	stoketest.Must(t, err)
	stoke.Do(req).Expect(t, http.StatusOK, "Hello")
}
