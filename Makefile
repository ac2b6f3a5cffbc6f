GORMBOX_TOOLS ?= /var/tmp/gormbox-tools-$(shell id -u)
export GORMBOX_TOOLS

# The linter's cache holds absolute paths. Shared between checkouts, it
# replays findings in files that are gone, so each checkout has its own.
export GOLANGCI_LINT_CACHE = $(CURDIR)/.lint-cache

# The command that follows runs in tests/.
WITH_SERVERS = go run -C tests ./testenv/withservers

.PHONY: test test-cdc test-install lint bench chaos

test:
	go test -race -count=1 ./...
	$(WITH_SERVERS) go test -race -count=1 -parallel 5 -timeout 30m ./... $(ARGS)

test-cdc:
	$(WITH_SERVERS) -only postgres,mysql,kafka go test -tags cdc -count=1 -v ./cdc

test-install:
	bash tests/release/install.sh

lint:
	bash tests/testenv/install.sh $(GORMBOX_TOOLS) golangci-lint
	for module in . tests; do \
		(cd $$module && $(GORMBOX_TOOLS)/golangci-lint/bin/golangci-lint run --build-tags cdc ./... && go vet -tags cdc ./... && go mod tidy -diff) || exit; \
	done

bench:
	$(WITH_SERVERS) go test -C bench -timeout 2h -full -chart ../../docs/drain.svg $(ARGS)

chaos:
	GORMBOX_TEST_START=1 go test -C tests/chaos -timeout 2h -run Chaos -full $(ARGS)
