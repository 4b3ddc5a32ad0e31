package stoketest

import (
	"cmp"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
)

// A Requirement is a program, a library or a privilege that some tests need and a machine may lack.
type Requirement struct {
	Name string
	// Remedy says how to meet the requirement.
	Remedy string
	// Check returns an error if the requirement is not met.
	Check func() error
}

// NewRequirement returns a requirement that is met if a command succeeds. The command runs at most once.
func NewRequirement(name, remedy string, command ...string) Requirement {
	check := func() error { return exec.Command(command[0], command[1:]...).Run() }
	return Requirement{Name: name, Remedy: remedy, Check: sync.OnceValue(check)}
}

// DebianProgram returns a requirement that is met if program is on PATH. Its remedy is to install debianPackage.
func DebianProgram(program, debianPackage string) Requirement {
	check := func() error {
		_, err := exec.LookPath(program)
		return err
	}
	return Requirement{Name: program, Remedy: "apt install " + debianPackage, Check: check}
}

func pythonLibrary(name string) Requirement {
	script := "import importlib.util as u; assert u.find_spec('" + name + "')"
	return NewRequirement(name+" for python3", "python3 -m pip install "+name, "python3", "-c", script)
}

// RabbitMQServer is the script that Debian's rabbitmq-server command wraps.
// Tests run the script directly, because only root may run the command.
const RabbitMQServer = "/usr/lib/rabbitmq/bin/rabbitmq-server"

// NATSServer returns the path of nats-server. Debian installs it in /usr/sbin, which is not on an ordinary user's PATH.
func NATSServer() string {
	path, _ := exec.LookPath("nats-server") // path is empty if the program is not found
	return cmp.Or(path, "/usr/sbin/nats-server")
}

// NextVersion is the release of Next.js that a test installs from the registry.
const NextVersion = "16.4.3"

// These are the requirements that a machine must meet for `make test` to skip no test.
var (
	Node          = NewRequirement("Node.js with npm", "apt install nodejs npm", "sh", "-c", "command -v node && command -v npm")
	NodeLibraries = NewRequirement("node_modules", "npm ci", "node", "-e", "['express', 'express4', 'hono', 'pg', 'ws'].forEach((name) => require.resolve(name))")
	Node22        = NewRequirement("Node.js 22, as node22", "put a link of that name on PATH", "node22", "--version")
	NPMRegistry   = NewRequirement("an npm registry", "connect to the network, or set npm_config_registry", "npm", "view", "--fetch-retries=0", "next@"+NextVersion, "version")

	Python       = NewRequirement("Python", "apt install python3", "python3", "--version")
	SystemPython = NewRequirement("/usr/bin/python3", "apt install python3", "/usr/bin/python3", "--version")
	Pip          = NewRequirement("pip", "apt install python3-pip", "python3", "-m", "pip", "--version")
	Flask        = pythonLibrary("flask")
	FastAPI      = pythonLibrary("fastapi")
	Django       = pythonLibrary("django")
	Debugpy      = pythonLibrary("debugpy")
	Python313    = NewRequirement("Python 3.13", "put python3.13 on PATH", "python3.13", "--version")
	Setuptools   = pythonLibrary("setuptools")
	Gunicorn     = pythonLibrary("gunicorn")
	Uvicorn      = pythonLibrary("uvicorn")
	UV           = NewRequirement("uv", "python3 -m pip install uv", "uv", "--version")
	Poetry       = NewRequirement("Poetry", "python3 -m pip install poetry", "poetry", "--version")

	NATS       = NewRequirement("nats-server", "apt install nats-server", NATSServer(), "--version")
	RabbitMQ   = NewRequirement("RabbitMQ", "apt install rabbitmq-server", "sh", "-c", "command -v epmd && test -x "+RabbitMQServer)
	InfluxDB   = DebianProgram("influxd", "influxdb")
	SeaweedFS  = NewRequirement("SeaweedFS", "micromamba install --channel conda-forge seaweedfs", "weed", "version")
	PostgreSQL = NewRequirement("PostgreSQL", "apt install postgresql", postgresProgram("postgres"), "--version")
	Pebble     = DebianProgram("pebble", "pebble")
	Chromium   = DebianProgram("chromium", "chromium")

	Bash      = DebianProgram("bash", "bash")
	CCompiler = DebianProgram("cc", "gcc")
	Curl      = DebianProgram("curl", "curl")
	JQ        = DebianProgram("jq", "jq")
	Make      = DebianProgram("make", "make")
	Pgrep     = DebianProgram("pgrep", "procps")
	Setpriv   = DebianProgram("setpriv", "util-linux")
	Git       = NewRequirement("Git", "apt install git, and test in a Git checkout", "git", "rev-parse", "HEAD")

	Root = NewRequirement("root", "run the tests as root, on Linux", "test", strconv.Itoa(os.Getuid()), "=", "0")
)

// Requirements lists the variables above, for the report that ends `make test`.
var Requirements = []Requirement{
	Node, NodeLibraries, Node22, NPMRegistry,
	Python, SystemPython, Pip, Flask, FastAPI, Django, Debugpy, Python313, Setuptools, Gunicorn, Uvicorn, UV, Poetry,
	NATS, RabbitMQ, InfluxDB, SeaweedFS, PostgreSQL, Pebble, Chromium,
	Bash, CCompiler, Curl, JQ, Make, Pgrep, Setpriv, Git,
	Root,
}

// Need skips the test if a requirement is not met. With CI=true it fails the test instead.
func Need(tb testing.TB, requirements ...Requirement) {
	tb.Helper()
	for _, requirement := range requirements {
		err := requirement.Check()
		if err == nil {
			continue
		}
		if os.Getenv("CI") == "true" {
			tb.Fatalf("needs %s (%s): %v", requirement.Name, requirement.Remedy, err)
		}
		tb.Skipf("needs %s (%s)", requirement.Name, requirement.Remedy)
	}
}
