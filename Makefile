LINTER_VERSION := 2.12.2
LINTER := .cache/golangci-lint-$(LINTER_VERSION)/bin/golangci-lint
# A cache that two checkouts share gives one the other's paths, which the exclusions do not match.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/lint
RUFF_VERSION := 0.16.9
RUFF := .cache/ruff-$(RUFF_VERSION)/bin/ruff
PREFIX := /usr/local
# Debian 13, for its bpftrace and pahole.
PEERS ?= .cache/trixie
# A test that lacks a package fails, and the race detector does not wait a second at each exit.
TEST_ENV := BPFSH_TEST_ALL=1 GORACE=atexit_sleep_ms=0

ifneq ($(shell id -u),0)
SUDO := sudo
# Only the test binaries run as root, and they reuse the downloaded modules.
TEST_EXEC = -exec 'sudo env "PATH=$(PATH):/usr/sbin" "GOMODCACHE=$(shell go env GOMODCACHE)" GOFLAGS=-buildvcs=false $(TEST_ENV)'
endif

.PHONY: build install demo quick quick-lint quick-test test bench lint vet lint-python go-test packages kernels pythons dist test-dist test-kernel-build test-pmu test-arm64

build:
	CGO_ENABLED=0 go build -ldflags='-X main.version=$(shell scripts/version)' -o bin/bpfsh ./cmd/bpfsh

# After `make build`, `sudo make install` needs no Go.
install: | bin/bpfsh
	install -D bin/bpfsh $(DESTDIR)$(PREFIX)/bin/bpfsh
	ln -sf bpfsh $(DESTDIR)$(PREFIX)/bin/bpfsh-pahole
	bin/bpfsh man-page | install -D -m 644 /dev/stdin $(DESTDIR)$(PREFIX)/share/man/man1/bpfsh.1
	bin/bpfsh completion bash | install -D -m 644 /dev/stdin $(DESTDIR)$(PREFIX)/share/bash-completion/completions/bpfsh

bin/bpfsh:
	@$(MAKE) --no-print-directory build

demo: build
	$(SUDO) bin/bpfsh examples/count_writes.star

# For the loop of editing: no guests, no race detector, and Go's cache for what has not changed.
quick: build packages $(LINTER)
	@$(MAKE) --no-print-directory --jobs --keep-going --output-sync=target quick-lint quick-test

quick-lint:
	@scripts/lint-changed $(LINTER)

quick-test:
	CGO_ENABLED=0 BPFSH=$(CURDIR)/bin/bpfsh PATH="$$PATH:/usr/sbin" go test -short -vet=off -parallel=4 $(TEST_EXEC) ./tests ./...

# The steps overlap, so that downloads cost no time of their own.
test:
	@scripts/announce $(LINTER) $(RUFF)
	@$(MAKE) --no-print-directory --jobs --keep-going --output-sync=target lint lint-python vet go-test test-pmu

packages:
	@scripts/install-packages

# After packages, as apt-get update must not run twice at once.
kernels: packages
	@scripts/fetch-kernels

# After ruff, so that micromamba does not run twice at once.
pythons: | $(RUFF)
	@scripts/install-pythons .cache/pythons

$(LINTER):
	scripts/install-linter $(LINTER_VERSION) .cache/golangci-lint-$(LINTER_VERSION)

# These follow build and match its settings, so that they share what it compiled.
vet: build
	CGO_ENABLED=0 go vet ./...

lint: $(LINTER) vet
	CGO_ENABLED=0 $(LINTER) run

# After the linter, so that micromamba does not run twice at once.
$(RUFF): | packages $(LINTER)
	scripts/install-ruff $(RUFF_VERSION) .cache/ruff-$(RUFF_VERSION)

lint-python: $(RUFF) packages
	$(RUFF) check --no-cache --config notebook/pyproject.toml notebook bench
	$(RUFF) format --no-cache --config notebook/pyproject.toml --diff notebook bench
	/usr/bin/python3 -m mypy --cache-dir=.cache/mypy --config-file notebook/pyproject.toml notebook bench/btf/peers

go-test: build kernels pythons
	$(TEST_ENV) PATH="$$PATH:/usr/sbin" scripts/go-test $(TEST_EXEC)

# The only hardware counters at hand are those of the emulated arm64 guest.
test-pmu: build kernels
	ICOUNT=true scripts/test-arm64 tests/pmu/pmu_test.star

dist:
	scripts/dist

.cache/debian-12:
	@scripts/install-packages debootstrap
	$(SUDO) debootstrap --variant=minbase bookworm $@.partial >/dev/null
	$(SUDO) mv $@.partial $@

# These are too slow to be part of test.
test-dist: dist kernels | .cache/debian-12
	@scripts/install-packages git man-db python3-ipykernel lintian cpio iproute2 openssh-client
	go test -count=1 -timeout=40m -exec '$(SUDO) env "PATH=$(PATH)" "GOMODCACHE=$(shell go env GOMODCACHE)" BPFSH_TEST_DIST=1 BPFSH=$(CURDIR)/dist/bpfsh-linux-$(shell go env GOHOSTARCH)' \
		./tests -run TestInstall

test-kernel-build: build
	@scripts/install-peers $(PEERS)
	scripts/test-kernel-build $(PEERS)/peers/pahole

test-arm64:
	scripts/test-arm64
	scripts/install-packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	mkdir -p bin/arm64-stacks
	cd bin/arm64-stacks && GOARCH=arm64 CC=aarch64-linux-gnu-gcc NM=aarch64-linux-gnu-nm sh "$(CURDIR)/tests/testdata/stacks/build.sh"
	scripts/test-arm64 tests/testdata/stacks/arm64_test.star

# Each bench/*.mk adds its own targets as prerequisites.
bench:

-include bench/*.mk
