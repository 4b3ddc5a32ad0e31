# See CONTRIBUTING.md.

RUFF ?= ruff
MYPY ?= mypy
NODE_BIN := node_modules/.bin

# What `stoke version` prints, in images and releases.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
# It leaves out all that says where and from which checkout a program was built.
release_build = CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags '-s -w -X github.com/stokefn/stoke/internal/server.version=$(VERSION)'

.PHONY: build test test-cluster test-disposable soak soak-cluster bench bench-cluster lint lint-go lint-js lint-python generate check-generated

build:
	CGO_ENABLED=0 go build -o bin/stoke ./cmd/stoke

# Tests that need a JavaScript library skip without it, so a failed install is not fatal here.
test:
	-@$(MAKE) --no-print-directory node_modules
	go test -race -timeout 30m ./...
	cd tools && go test ./...

# The output and its chart are left in bin. A missed target fails.
bench: build node_modules
	PATH="$(CURDIR)/bin:$$PATH" go test ./bench -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 60m | tee bin/bench.txt
	go run ./bench/chart <bin/bench.txt >bin/bench.svg

# These use the Stoke that is installed in the kubeconfig's current context.
test-cluster:
	-@$(MAKE) --no-print-directory node_modules
	go test -tags cluster -count 1 -timeout 40m ./test

# This one breaks the installation, drains nodes and deletes every function in the cluster.
test-disposable:
	go test -tags cluster,disposable -count 1 -timeout 40m ./test -run '^TestDisposable'

# Both are part of the tests, for half a minute. STOKE_SOAK_SEED picks another run.
soak soak-cluster: export STOKE_SOAK_TIME ?= 10m
soak:
	go test -count 1 -timeout 0 -v ./test -run '^TestSoak$$'

soak-cluster:
	go test -tags cluster,disposable -count 1 -timeout 0 -v ./test -run '^TestDisposableSoak$$'

bench-cluster: build
	PATH="$(CURDIR)/bin:$$PATH" go test -tags cluster ./bench -run '^$$' -bench 'Cluster$(BENCH)' -benchtime 1x -timeout 30m | tee bin/bench-cluster.txt
	go run ./bench/chart <bin/bench-cluster.txt >bin/bench-cluster.svg

lint: lint-go lint-js lint-python

lint-go: bin/golangci-lint
	go vet ./...
	bin/golangci-lint run
	bin/golangci-lint run --build-tags cluster,disposable ./test ./bench
	cd tools && go vet ./... && ../bin/golangci-lint run
	cd examples/hello && go vet ./... && ../../bin/golangci-lint run
	GOOS=darwin CGO_ENABLED=0 go build ./...
	GOOS=windows CGO_ENABLED=0 go build ./...

lint-js: node_modules
	$(NODE_BIN)/eslint .
	$(NODE_BIN)/tsc
	$(NODE_BIN)/tsc --project internal/console

lint-python:
	$(RUFF) check .
	$(RUFF) format --check .
	$(MYPY)

generate: bin/controller-gen
	bin/controller-gen object crd paths=./api/... output:crd:dir=deploy/chart/crds
	rm deploy/chart/crds/_.yaml # for Secret and ConfigMap, which are Kubernetes' own
	go mod tidy
	go run ./internal/cli/reference >bin/cli.md && mv bin/cli.md docs/cli.md

GENERATED := api/v1/zz_generated.deepcopy.go deploy/chart/crds/*.yaml docs/cli.md go.mod go.sum

check-generated:
	@before=$$(cat $(GENERATED) | cksum) && $(MAKE) --no-print-directory generate && \
	if [ "$$before" != "$$(cat $(GENERATED) | cksum)" ]; then echo "generated files were stale: commit the result of 'make generate'"; exit 1; fi

bin/golangci-lint bin/controller-gen: tools/go.mod tools/go.sum
	cd tools && go build -o ../bin/ tool
	touch bin/golangci-lint bin/controller-gen

node_modules: package.json package-lock.json
	npm ci
	touch node_modules

include images.mk
include dist.mk
