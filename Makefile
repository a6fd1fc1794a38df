# `make demo` and `make test` need only Go. The first build takes minutes.
export CGO_ENABLED := 0
GO ?= go

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PREFIX ?= $(HOME)/.local
DIST ?= dist
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
export DIST_FLAGS ?= -trimpath

.PHONY: build install dist schemas demo test test-full test-race test-real lint bench fuzz fixtures

build:
	$(GO) build -ldflags '-X github.com/slipway-dev/slipway/starter.version=$(VERSION)' -o bin/slipway ./cmd/slipway

install: build
	mkdir -p '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/slipway '$(DESTDIR)$(PREFIX)/bin/slipway'

# Each target is a cold build of some minutes.
dist:
	deploy/dist.sh '$(DIST)' '$(VERSION)' $(TARGETS)

schemas: build
	for file in examples/schemas/*.json; do bin/slipway schema "$$(basename "$$file" .json)" >"$$file" || exit; done

demo: build
	bin/slipway demo

test:
	$(GO) test -short -timeout 30m ./...

# What -short leaves out: every fault at every point, and the large fleets.
test-full:
	$(GO) test -timeout 40m -run '^Test(Matrix|Long)' ./testsuite

# The packages whose goroutines share state. The race detector needs cgo, and so a C compiler.
test-race:
	CGO_ENABLED=1 $(GO) test -race -short ./activities/maas ./activities/runs ./activities/task ./client ./internal/pace ./internal/secrets

# Needs the programs that docs/testing.md lists, and fails if one is missing.
test-real:
	$(GO) test -p 1 -timeout 40m -tags real -run '^TestReal' ./testsuite/...

# The linter caches findings with their paths, so a cache that another checkout shares would report that checkout's files.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint:
	$(GO) vet -tags real ./...
	golangci-lint run ./...
	$(GO) run ./testsuite/workflowcheck -test=false -config workflowcheck.yaml ./workflows/...

# Five rounds of each, but one of a fleet's, which take about an hour together. docs/testing.md has the variables.
bench: export SLIPWAY_BINARY := $(CURDIR)/bin/slipway
bench: build
	$(GO) test -timeout 60m -tags real -run '^$$' -bench '$(or $(BENCH),.)' -skip '^BenchmarkFleet' -benchtime 5x ./testsuite
	$(GO) test -timeout 180m -tags real -run '^$$' -bench '$(or $(BENCH),.)' -skip '^Benchmark([^F]|F[^l])' -benchtime 1x ./testsuite

# Go would otherwise spend up to a minute shrinking each new input, and search no further meanwhile.
fuzz:
	for package in ./testsuite/fuzz ./internal/rows ./activities/task ./activities/talos ./activities/zos; do \
		targets=$$($(GO) test -list '^Fuzz' $$package) || exit; \
		for target in $$(echo "$$targets" | grep '^Fuzz'); do \
			$(GO) test -run '^$$' -fuzz "^$$target$$" -fuzzminimizetime 100x -fuzztime $(or $(FUZZTIME),20s) $$package || exit; \
		done; \
	done

# Adds the replay fixtures that are missing. It never replaces one. RUN picks the tests.
fixtures:
	SLIPWAY_RECORD_FIXTURES=1 $(GO) test -count 1 -timeout 60m -run '$(or $(RUN),.)' ./testsuite
