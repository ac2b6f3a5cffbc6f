GORMBOX_TOOLS ?= /var/tmp/gormbox-tools-$(shell id -u)
export GORMBOX_TOOLS

WITH_SERVERS = go run ./internal/testenv/withservers

.PHONY: test lint bench

test:
	$(WITH_SERVERS) go test -race -count=1 -timeout 20m $(ARGS) ./...

lint:
	bash internal/testenv/install.sh $(GORMBOX_TOOLS) golangci-lint
	$(GORMBOX_TOOLS)/golangci-lint/bin/golangci-lint run ./...
	go vet ./...

bench:
	$(WITH_SERVERS) go run ./internal/bench $(ARGS)
