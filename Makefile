# `make test` is the whole check. Each of its parts is also a target.

GO ?= go
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mcapool

LINT_VERSION := v2.15.0
LINT_DIR := $(CACHE)/golangci-lint-$(LINT_VERSION)
BENCHSTAT_VERSION := v0.0.0-20260908200009-22c9c6c9d4da
BENCHSTAT_DIR := $(CACHE)/benchstat-$(BENCHSTAT_VERSION)
APIDIFF_VERSION := v0.0.0-20261121134650-e1094eeca1b5
APIDIFF_DIR := $(CACHE)/apidiff-$(APIDIFF_VERSION)

# Every Go module of the repository: ./... stops at a module's edge.
MODULES := . tests/bench tests/arrow
in-modules = for module in $(MODULES); do (cd $$module && $(1)) || exit; done

# The packages come first, and the timed parts must not compete for cores.
.NOTPARALLEL:
.PHONY: test packages lint-tool lint vet build cross api-tool api api-baseline unit steps race checkptr guest arrow bench bench-smoke kills soak dist proto

test: packages lint vet build cross api unit steps race guest arrow bench-smoke
	@scripts/packages.sh report

packages:
	@scripts/packages.sh install

lint-tool:
	@test -x "$(LINT_DIR)/golangci-lint" || { \
		echo "Building golangci-lint $(LINT_VERSION) in $(LINT_DIR); this happens once."; \
		GOBIN="$(LINT_DIR)" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION); }

lint: lint-tool
	$(call in-modules,"$(LINT_DIR)/golangci-lint" run --allow-parallel-runners ./...)

vet:
	$(call in-modules,$(GO) vet ./...)
	$(GO) vet -tags mcapool_steps ./...

build:
	$(GO) build ./...

# Nothing built here is run, so it is not optimised.
cross:
	for target in linux/arm64 darwin/arm64 windows/amd64; do \
		CGO_ENABLED=0 GOOS=$${target%/*} GOARCH=$${target#*/} \
			$(GO) build -gcflags='all=-N -l -dwarf=false' -ldflags=-w ./... || exit; done

api-tool:
	@test -x "$(APIDIFF_DIR)/apidiff" || GOBIN="$(APIDIFF_DIR)" $(GO) install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

api: api-tool
	GO="$(GO)" scripts/api.sh check "$(APIDIFF_DIR)/apidiff"
	$(GO) test -count=1 ./cmd/mpoolctl -run ReleasedNames

# Takes additions to the API and to the command line into their baselines, which are committed.
api-baseline: api-tool
	GO="$(GO)" scripts/api.sh record "$(APIDIFF_DIR)/apidiff"
	$(GO) test -count=1 ./cmd/mpoolctl -run ReleasedNames -record

# Takes VERSION, DIST, GOOS, GOARCH and CGO_ENABLED: see docs/installation.md.
dist:
	@GO="$(GO)" scripts/dist.sh

# -count=1, because Go's test cache does not know about the programs that tests build.
unit:
	$(GO) test -count=1 ./...

# The tag puts a call around every shared write, so the other tests run without it.
steps:
	$(GO) test -count=1 -tags mcapool_steps -run EveryStep ./tests/crash

# Not part of `make test`, whose unit tests include a short run of the same.
KILLS ?= 10000
kills:
	$(GO) test -count=1 -timeout 0 -v -run KilledAtRandom ./tests/crash -kills $(KILLS)

# Not part of `make test` either, whose unit and guest tests include a short run of it.
SOAK ?= 20m
soak:
	@GO="$(GO)" scripts/soak.sh $(SOAK) $(SEED)

# Not part of `make test`, whose unit tests run each target on its seeds.
FUZZTIME ?= 3m
.PHONY: fuzz
fuzz:
	@GO="$(GO)" scripts/fuzz.sh "$(FUZZTIME)"

# -short leaves out what the plain run has covered and the detector makes slow.
race:
	@GO="$(GO)" scripts/with-cgo.sh "the tests under the race detector" $(GO) test -count=1 -race -short ./...

# Not part of `make test`, since the race detector turns the same checks on.
checkptr:
	$(GO) test -count=1 -gcflags=github.com/mcapool/mcapool/...=-d=checkptr ./...

# The tests that need an RDMA device, huge pages or a second NUMA node.
guest:
	@GO="$(GO)" scripts/with-cgo.sh "the guest's tests" scripts/guest.sh

# The Arrow adapter against arrow-go, pyarrow and numpy, and mypy on the Python.
arrow:
	@cd tests/arrow && ../../scripts/with-pyarrow.sh "$(CACHE)/pyarrow" $(GO) test -count=1 -bench=. -benchtime=1x ./...

# Measures against the peers and rewrites docs/performance.md. It needs an idle machine.
ROUNDS ?= 6
bench: packages
	@test -x "$(BENCHSTAT_DIR)/benchstat" || GOBIN="$(BENCHSTAT_DIR)" $(GO) install golang.org/x/perf/cmd/benchstat@$(BENCHSTAT_VERSION)
	@GO="$(GO)" scripts/bench.sh "$(ROUNDS)" "$(BENCHSTAT_DIR)/benchstat"

# One iteration of each benchmark shows that it still runs. It measures nothing.
bench-smoke:
	cd tests/bench && $(GO) test -count=1 -short -bench=. -benchtime=1x ./...

# Regenerates docs/parameters.md, which is committed. The unit tests fail when it is stale.
.PHONY: parameters
parameters:
	$(GO) test -count=1 ./tests/reference -update

# Regenerates the plugin protocol's Go code, which is committed. It needs protoc.
proto:
	GOBIN="$(CACHE)/protoc" $(GO) install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
	GOBIN="$(CACHE)/protoc" $(GO) install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
	PATH="$(CACHE)/protoc:$$PATH" protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. \
		mpool/plugin/internal/pluginv1/plugin.proto
