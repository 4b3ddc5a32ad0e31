# `make images` builds Stoke's container images into dist/images, without Docker.

REGISTRY ?= localhost
TAG ?= dev
ARCH ?= $(shell go env GOARCH)
# PUSH=1 also pushes them, with the credentials of `docker login`.
PUSH ?=

# A base is scratch, an image's reference, or the path of an archive.
SERVER_BASE ?= scratch
NODE_BASE ?= node:22-slim
PYTHON_BASE ?= python:3.13-slim

# The host's pip installs these for the base's Python. Name none if the base has Flask.
PYTHON_PACKAGES ?= flask==3.1.3
PYTHON_VERSION ?= 3.13
PYTHON_PLATFORMS ?= $(addsuffix _$(or $(machine_$(ARCH)),$(ARCH)),manylinux_2_28 manylinux_2_17 manylinux2014)
PIP ?= python3 -m pip

machine_amd64 := x86_64
machine_arm64 := aarch64

image_work := dist/images/work
image_packages := $(image_work)/packages
image_targets := image-stoke image-stoke-fetcher image-node-env image-python-env

build_image = bin/images -registry '$(REGISTRY)' -tag '$(TAG)' -arch '$(ARCH)' -out dist/images $(if $(filter 1,$(PUSH)),-push)
build_program = CGO_ENABLED=0 GOOS=linux GOARCH=$(ARCH) go build -ldflags '-s -w' -o $(image_work)/$(1) ./cmd/$(1)
runtime_files = $(patsubst $(1)/%,%,$(filter $(1)/%,$(shell go list -f '{{join .EmbedFiles " "}}' ./runtimes)))

.PHONY: images $(image_targets) image-packages bin/images

images: $(image_targets)

image-stoke: bin/images
	$(call build_program,stoke)
	$(build_image) -base '$(SERVER_BASE)' stoke $(image_work)/stoke

image-stoke-fetcher: bin/images
	$(call build_program,stoke-fetcher)
	$(build_image) stoke-fetcher $(image_work)/stoke-fetcher

image-node-env: bin/images
	$(build_image) -base '$(NODE_BASE)' -dir runtimes/node node-env $(call runtime_files,node)

image-python-env: bin/images $(if $(PYTHON_PACKAGES),image-packages)
	$(build_image) -base '$(PYTHON_BASE)' $(if $(PYTHON_PACKAGES),-packages $(image_packages)) -dir runtimes/python python-env $(call runtime_files,python)

# The scripts that pip writes name the host's Python, so they go, and their digests with them.
image-packages:
	rm -rf $(image_packages)
	$(PIP) install --quiet --disable-pip-version-check --no-compile --target $(image_packages) --only-binary :all: \
		--implementation cp --python-version $(PYTHON_VERSION) $(addprefix --platform ,$(PYTHON_PLATFORMS)) \
		$(foreach package,$(PYTHON_PACKAGES),'$(package)')
	rm -rf $(image_packages)/bin
	for record in $(image_packages)/*.dist-info/RECORD; do sed '/^\.\.\//d' "$$record" >"$$record.new" && mv "$$record.new" "$$record" || exit; done

bin/images:
	cd tools && GOOS= GOARCH= go build -o ../bin/images ./images
