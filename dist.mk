# `make dist` builds release archives and their checksums into dist/release.

PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

dist_files := LICENSE README.md deploy/systemd/stoke.service deploy/systemd/stoke.apparmor

.PHONY: dist

dist: bin/dist
	rm -rf dist/release dist/programs
	for platform in $(PLATFORMS); do \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} $(release_build) -o 'dist/programs/stoke-$(subst /,-,$(VERSION))-'$$platform/ ./cmd/stoke || exit; \
	done
	bin/dist -in dist/programs -out dist/release $(dist_files)
	rm -rf dist/programs
