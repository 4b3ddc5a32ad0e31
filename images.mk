# `make images` builds Stoke's container images into dist/images, without Docker.

REGISTRY ?= localhost
TAG ?= dev
ARCH ?= $(shell go env GOARCH)
# PUSH=1 also pushes the images to REGISTRY, with the credentials of `docker login`.
PUSH ?=

# The base image of each image. A base is `scratch`, an image reference, or the path of an archive.
SERVER_BASE ?= scratch
NODE_BASE ?= node:22-slim
PYTHON_BASE ?= python:3.13-slim
GO_BASE ?= scratch
BINARY_BASE ?= alpine:3.22
GO_BUILDER_BASE ?= golang:1.26

# A directory with a package.json and a lock file. This machine's npm installs their libraries
# for the node-env image. Set it to an empty value to add no libraries.
NODE_PACKAGES ?= deploy/node-libraries

# The libraries that this machine's pip installs for the python-env image, as wheels for PYTHON_VERSION.
# Set it to an empty value if the base image already has the libraries.
PYTHON_PACKAGES ?= flask==3.1.3 fastapi==0.163.2 httplib2==0.32.1 python-dateutil==2.9.0.post0 redis==8.1.0 requests==2.34.2
PYTHON_VERSION ?= 3.13
PYTHON_PLATFORMS ?= $(addsuffix _$(or $(machine_$(ARCH)),$(ARCH)),manylinux_2_28 manylinux_2_17 manylinux2014)
# This machine's Python of that version. It compiles the image's Python files, so that pods need not. Set it to an empty value to compile nothing.
PYTHON ?= python$(PYTHON_VERSION)
PIP ?= python3 -m pip

machine_amd64 := x86_64
machine_arm64 := aarch64

image_work := dist/images/work
node_libraries := $(image_work)/node
python_libraries := $(image_work)/python
image_programs := $(addprefix $(image_work)/,stoke stoke-fetcher stoke-agent)
image_targets := $(addprefix image-,stoke stoke-fetcher node-env python-env go-env binary-env go-builder)

build_image = bin/images -registry '$(REGISTRY)' -tag '$(TAG)' -arch '$(ARCH)' -out dist/images $(if $(filter 1,$(PUSH)),-push)
runtime_files = $(patsubst $(1)/%,%,$(filter $(1)/%,$(shell go list -find -f '{{join .EmbedFiles " "}}' ./runtimes)))

.PHONY: images $(image_targets) $(image_programs) $(node_libraries) $(python_libraries)

images: $(image_targets)

image-stoke: bin/images $(image_work)/stoke
	$(build_image) -base '$(SERVER_BASE)' stoke $(image_work)/stoke

image-stoke-fetcher: bin/images $(image_work)/stoke-fetcher $(image_work)/stoke-agent
	$(build_image) stoke-fetcher $(image_work)/stoke-fetcher $(image_work)/stoke-agent

image-node-env: bin/images $(image_work)/stoke-agent $(if $(NODE_PACKAGES),$(node_libraries))
	$(build_image) -base '$(NODE_BASE)' $(if $(NODE_PACKAGES),-libraries $(node_libraries)/node_modules) -dir runtimes/node node-env $(image_work)/stoke-agent $(call runtime_files,node)

image-python-env: bin/images $(image_work)/stoke-agent $(if $(PYTHON_PACKAGES),$(python_libraries))
	$(build_image) -base '$(PYTHON_BASE)' -python '$(PYTHON)' $(if $(PYTHON_PACKAGES),-libraries $(python_libraries)) -dir runtimes/python python-env $(image_work)/stoke-agent $(call runtime_files,python)

image-go-env: bin/images $(image_work)/stoke-agent
	$(build_image) -base '$(GO_BASE)' -zones "$$(go env GOROOT)/lib/time/zoneinfo.zip" go-env $(image_work)/stoke-agent

image-binary-env: bin/images $(image_work)/stoke-agent
	$(build_image) -base '$(BINARY_BASE)' binary-env $(image_work)/stoke-agent

image-go-builder: bin/images
	$(build_image) -base '$(GO_BUILDER_BASE)' go-builder

$(image_programs):
	GOOS=linux GOARCH=$(ARCH) $(release_build) -o $@ ./cmd/$(@F)

# node_modules/.package-lock.json is deleted to keep the image reproducible. Its content varies with npm's version and registry mirror.
$(node_libraries):
	rm -rf $@ && mkdir -p $@
	cp '$(NODE_PACKAGES)/package.json' '$(NODE_PACKAGES)/package-lock.json' $@
	cd $@ && npm ci --ignore-scripts --omit=dev --no-bin-links --no-audit --no-fund --loglevel=error
	rm -f $@/node_modules/.package-lock.json

# The scripts that pip writes to bin/ contain the path of this machine's Python. To keep the image
# reproducible, the scripts are deleted, and so are their checksums in each package's RECORD file.
$(python_libraries):
	rm -rf $@
	$(PIP) install --quiet --disable-pip-version-check --no-compile --target $@ --only-binary :all: \
		--implementation cp --python-version $(PYTHON_VERSION) $(addprefix --platform ,$(PYTHON_PLATFORMS)) \
		$(foreach package,$(PYTHON_PACKAGES),'$(package)')
	rm -rf $@/bin
	for record in $@/*.dist-info/RECORD; do sed '/^\.\.\//d' "$$record" >"$$record.new" && mv "$$record.new" "$$record" || exit; done
