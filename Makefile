# `make demo` and `make test` need only Go. The first build takes minutes.
export CGO_ENABLED := 0
GO ?= go

.PHONY: build demo test test-real lint bench fuzz fixtures

build:
	$(GO) build -o bin/slipway ./cmd/slipway

demo: build
	bin/slipway demo

# One package at a time: the larger ones already run their cases side by side.
test:
	$(GO) test -p 1 -timeout 30m ./...

# Needs the programs that docs/testing.md lists, and fails if one is missing.
test-real:
	$(GO) test -p 1 -timeout 30m -tags real -run '^TestReal' ./testsuite/...

lint:
	$(GO) vet -tags real ./...
	golangci-lint run ./...
	$(GO) run ./testsuite/workflowcheck -test=false -config workflowcheck.yaml ./workflows/...

bench: build
	SLIPWAY_BINARY=$(CURDIR)/bin/slipway $(GO) test -timeout 60m -tags real -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 5x ./testsuite

fuzz:
	for target in $$($(GO) test -list '^Fuzz' ./testsuite/fuzz | grep '^Fuzz'); do \
		$(GO) test -run '^$$' -fuzz "^$$target$$" -fuzztime $(or $(FUZZTIME),20s) ./testsuite/fuzz || exit; \
	done

# Adds the replay fixtures that are missing. It never replaces one.
fixtures:
	SLIPWAY_RECORD_FIXTURES=1 $(GO) test -count 1 -timeout 30m -run '^TestMatrix' ./testsuite
