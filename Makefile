GORMBOX_TOOLS ?= /var/tmp/gormbox-tools-$(shell id -u)
export GORMBOX_TOOLS

# The linter's cache holds absolute paths. Shared between checkouts, it
# replays findings in files that are gone, so each checkout has its own.
export GOLANGCI_LINT_CACHE = $(CURDIR)/.lint-cache

# The command that follows runs in tests/.
WITH_SERVERS = go run -C tests ./testenv/withservers
GO_TEST = go test -count=1 -parallel 5 -timeout 30m

# The long tests are those named TestLong…, and all of these packages.
LONG_PACKAGES = ./chaos ./bench
OTHER_PACKAGES = $(shell go list -C tests ./... | grep -Ev '/tests/(chaos|bench)')

.PHONY: test test-long test-newest test-timed test-cdc test-install vulnerabilities lint bench chaos

test:
	go test -race -count=1 ./...
	$(WITH_SERVERS) $(GO_TEST) -race -skip '^TestLong' $(OTHER_PACKAGES) $(ARGS)

test-long:
	$(WITH_SERVERS) $(GO_TEST) -race -run '^TestLong' $(OTHER_PACKAGES) $(ARGS)
	$(WITH_SERVERS) $(GO_TEST) -race $(LONG_PACKAGES) $(ARGS)

# The packages that are left out use no dependency, or look at the go.mod files themselves.
test-newest:
	cp tests/go.mod tests/newest.mod && cp tests/go.sum tests/newest.sum
	go get -C tests -modfile newest.mod $(shell cat tests/newest.txt)
	$(WITH_SERVERS) env GOFLAGS='$(shell go env GOFLAGS) -mod=mod -modfile=$(CURDIR)/tests/newest.mod' \
		$(GO_TEST) -skip '^TestLong' $(filter-out %/relay %/release %/testenv,$(OTHER_PACKAGES)) $(ARGS)

test-timed:
	GORMBOX_TEST_TIMED=1 $(WITH_SERVERS) go test -count=1 -p 1 -timeout 30m ./watermilladapter/... ./dashboard $(ARGS)

test-cdc:
	$(WITH_SERVERS) -only postgres,mysql,kafka go test -tags cdc -count=1 -v ./cdc

test-install:
	bash tests/release/install.sh

vulnerabilities:
	go run -C tests ./release/vulnerabilities $(CURDIR)

lint:
	bash tests/testenv/install.sh $(GORMBOX_TOOLS) golangci-lint
	for module in . tests; do \
		(cd $$module && $(GORMBOX_TOOLS)/golangci-lint/bin/golangci-lint run --build-tags cdc ./... && go vet -tags cdc ./... && go mod tidy -diff) || exit; \
	done

bench:
	$(WITH_SERVERS) go test -C bench -timeout 2h -full -chart ../../docs/drain.svg $(ARGS)

chaos:
	GORMBOX_TEST_START=1 go test -C tests/chaos -timeout 2h -run Chaos -full $(ARGS)
