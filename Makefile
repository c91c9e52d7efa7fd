# `make test` takes minutes, and needs only a C compiler. `make check` runs everything,
# and each of its parts is also a target.

GO ?= go
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mcapool

LINT_VERSION := v2.15.0
LINT_DIR := $(CACHE)/golangci-lint-$(LINT_VERSION)
BENCHSTAT_VERSION := v0.0.0-20260908200009-22c9c6c9d4da
BENCHSTAT_DIR := $(CACHE)/benchstat-$(BENCHSTAT_VERSION)
RUFF_VERSION := 0.16.9

# -count=1, because Go's test cache does not know about the programs that tests build.
# Vet has a target of its own, and with a cold cache it takes long.
GOTEST = $(GO) test -count=1 -vet=off

# Every Go module of the repository: ./... stops at a module's edge.
MODULES := . tests/bench tests/arrow
in-modules = for module in $(MODULES); do (cd $$module && $(1)) || exit; done

# The packages come first, and the benchmarks must not compete for cores.
.NOTPARALLEL:
.PHONY: test check other-checks packages lint-tool lint ruff vet build library cross api api-baseline unit steps race checkptr guest arrow bench bench-smoke kills soak dist proto

# -short leaves out the tests that call testenv.Long, and shortens others.
SHORT ?= -short
# The full run has the C library's own tests too.
TAGS = $(if $(SHORT),,-tags mcapool_library)
test:
	@scripts/packages.sh install gcc libc6-dev
	$(GOTEST) $(SHORT) $(TAGS) ./...

check: export MCAPOOL_LIBRARY = $(CURDIR)/$(LIBRARY)
check: packages openmpi5 library unit other-checks

# The guest and the step tests leave a core idle for much of their time, so the compilers run beside them.
other-checks:
	$(MAKE) lint ruff vet build cross & beside=$$!; $(MAKE) guest steps; status=$$?; wait $$beside && exit $$status
	$(MAKE) race arrow python bench-smoke
	@scripts/packages.sh report

packages:
	@scripts/packages.sh install

# The tests of config compare with it, and with Debian's Open MPI 4.
export MCAPOOL_OPENMPI5 ?= $(CACHE)/openmpi-5
.PHONY: openmpi5
openmpi5:
	@scripts/openmpi5.sh "$(MCAPOOL_OPENMPI5)"

lint-tool:
	@test -x "$(LINT_DIR)/golangci-lint" || { \
		echo "Building golangci-lint $(LINT_VERSION) in $(LINT_DIR); this happens once."; \
		GOBIN="$(LINT_DIR)" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION); }

lint: lint-tool
	$(call in-modules,"$(LINT_DIR)/golangci-lint" run --allow-parallel-runners ./...)
	$(GOTEST) ./tests/imports

ruff:
	@scripts/ruff.sh $(RUFF_VERSION) "$(CACHE)/ruff-$(RUFF_VERSION)"

# The linter vets the code with its build tag, and this vets it without.
vet:
	$(call in-modules,$(GO) vet ./...)

build:
	$(GO) build ./...

# The C library. Tests take the one that MCAPOOL_LIBRARY names, or else each links its own.
LIBRARY := .build/libmcapool.so
library:
	@mkdir -p $(dir $(LIBRARY))
	GO="$(GO)" scripts/libmcapool.sh $(LIBRARY)

# Nothing built here is run, so it is not optimised. Only internal has code for one architecture.
cross-build = CGO_ENABLED=0 $(1) $(GO) build -gcflags='all=-N -l -dwarf=false' -ldflags=-w
cross:
	$(call cross-build,GOOS=linux GOARCH=arm64) ./internal/... ./mpool/sm ./mpool/queue ./mpool/store
	$(call cross-build,GOOS=darwin GOARCH=arm64) ./...
	$(call cross-build,GOOS=windows GOARCH=amd64) ./...

api:
	$(GOTEST) ./tests/exported ./cmd/mpoolctl -run 'TheReleasedAPI|ReleasedNames'
	$(GOTEST) ./tests/c -run /TheReleasedABI

# Rewrites the baselines of the API, the C library and the command line, which are committed.
# It refuses a break that has no upgrade step in CHANGELOG.md.
api-baseline:
	$(GOTEST) ./tests/exported ./cmd/mpoolctl -run 'TheReleasedAPI|ReleasedNames' -record
	$(GOTEST) ./tests/c -run /TheReleasedABI -record

# Takes VERSION, DIST, GOOS, GOARCH and CGO_ENABLED: see docs/installation.md.
dist:
	@GO="$(GO)" scripts/dist.sh

# Every test at its full length, with the API check and the installation.
unit:
	$(MAKE) test SHORT=

# The tag puts a call around every shared write, so the other tests run without it.
steps:
	$(GOTEST) -tags mcapool_steps -run EveryStep ./tests/crash

# Not part of `make check`, whose unit tests include a short run of the same.
KILLS ?= 10000
kills:
	$(GOTEST) -timeout 0 -v -run KilledAtRandom ./tests/crash -kills $(KILLS)

# Not part of `make check` either, whose unit and guest tests include a short run of it.
SOAK ?= 20m
soak:
	@GO="$(GO)" scripts/soak.sh $(SOAK) $(SEED)

# Not part of `make check`, whose unit tests have spin check the smaller cases.
.PHONY: models
models:
	$(GOTEST) -timeout 0 -v ./tests/models -large

# The soak's scenario with peers in Go, C and Python alone, until it has killed KILLS of them.
.PHONY: soak-mixed
soak-mixed:
	$(GOTEST) -timeout 0 -v -run MixedPeers ./tests/soak -kills $(KILLS) -seed $(or $(SEED),0)

# Not part of `make check`, whose unit tests run each target on its seeds.
FUZZTIME ?= 3m
.PHONY: fuzz
fuzz:
	@GO="$(GO)" scripts/fuzz.sh "$(FUZZTIME)"

# Under the detector, -short cuts the rounds that it makes slow, and leaves out no test. By default it
# skips the packages that mostly drive other processes: `make race guest RACE=./...` runs those, and the guest's RDMA tests, too.
RACE ?= ./internal/... ./mpool/... ./config/... ./registry/... ./tests/observe ./tests/plugins ./tests/soak ./tests/waiting
race:
	@GO="$(GO)" scripts/with-cgo.sh "the tests under the race detector" $(GOTEST) -race -short $(RACE)

# Not part of `make check`, since the race detector turns the same checks on.
checkptr:
	$(GOTEST) -gcflags=github.com/mcapool/mcapool/...=-d=checkptr ./...

# The tests that need an RDMA device, huge pages or a second NUMA node.
guest:
	@GO="$(GO)" scripts/with-cgo.sh "the guest's tests" scripts/guest.sh

# The Arrow adapter against arrow-go, pyarrow and numpy, and mypy on the Python.
arrow:
	@cd tests/arrow && ../../scripts/with-pyarrow.sh "$(CACHE)/pyarrow" $(GOTEST) -bench=. -benchtime=1x ./...

# The Python package. `make python PYTEST='--forks 1000 --seed 7'` forks for longer.
.PHONY: python
python:
	@GO="$(GO)" scripts/with-pyarrow.sh "$(CACHE)/pyarrow" scripts/python.sh $(PYTEST)

# Measures against the peers and rewrites docs/performance.md. It needs an idle machine.
ROUNDS ?= 6
bench: packages
	@test -x "$(BENCHSTAT_DIR)/benchstat" || GOBIN="$(BENCHSTAT_DIR)" $(GO) install golang.org/x/perf/cmd/benchstat@$(BENCHSTAT_VERSION)
	@GO="$(GO)" scripts/bench.sh "$(ROUNDS)" "$(BENCHSTAT_DIR)/benchstat"

# One iteration of each benchmark shows that it still runs. It measures nothing.
bench-smoke:
	cd tests/bench && $(GOTEST) -short -bench=. -benchtime=1x ./...

# Regenerates docs/parameters.md, which is committed. The unit tests fail when it is stale.
.PHONY: parameters
parameters:
	$(GOTEST) ./tests/reference -update

# Regenerates the plugin protocol's Go code, which is committed. It needs protoc.
proto:
	GOBIN="$(CACHE)/protoc" $(GO) install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
	GOBIN="$(CACHE)/protoc" $(GO) install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
	PATH="$(CACHE)/protoc:$$PATH" protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. \
		mpool/plugin/internal/pluginv1/plugin.proto
