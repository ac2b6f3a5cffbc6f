version: "2"

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nilerr, revive, rowserrcheck, unconvert, usetesting]
  exclusions:
    presets: [std-error-handling]
  settings:
    depguard:
      rules:
        outbox:
          files: ["**/outbox/**", "!**/outbox/outboxtest/**", "!$test", "!**/tests/**"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/google/uuid
            # Only for the checks that a recorder adds to its model.
            - gorm.io/gorm$
            - gorm.io/gorm/clause$
            - gorm.io/gorm/schema$
            - gorm.io/gorm/utils$
            - github.com/gormbox/gormbox/internal/callers
            - google.golang.org/protobuf
            - go.opentelemetry.io/otel
            - github.com/gormbox/gormbox/outbox
            - github.com/gormbox/gormbox/internal/journal
            - github.com/gormbox/gormbox/internal/display
            - github.com/gormbox/gormbox/internal/lookup
            - github.com/gormbox/gormbox/internal/pace
            - github.com/gormbox/gormbox/internal/textcheck
        outboxtest:
          files: ["**/outbox/outboxtest/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/gormbox/gormbox/outbox
            - github.com/gormbox/gormbox/internal/consumeraccess
            - github.com/gormbox/gormbox/internal/journal
            - github.com/gormbox/gormbox/internal/relay
            - github.com/gormbox/gormbox/internal/storeaccess
            - github.com/gormbox/gormbox/internal/textcheck
        relay:
          files: ["**/internal/relay/**"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/gormbox/gormbox/outbox$
            - github.com/gormbox/gormbox/internal/pace
            - github.com/gormbox/gormbox/internal/relay$
            - github.com/gormbox/gormbox/internal/storeaccess
            - github.com/gormbox/gormbox/internal/textcheck
        dialects:
          files: ["**/dialects/**", "!$test", "!**/tests/**"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/google/uuid
            - go.opentelemetry.io/otel
            - github.com/gormbox/gormbox/outbox
            - github.com/gormbox/gormbox/dialects
            - github.com/gormbox/gormbox/internal/journal
            - github.com/gormbox/gormbox/internal/cause
            - github.com/gormbox/gormbox/internal/pace
            - github.com/gormbox/gormbox/internal/progress
            - github.com/gormbox/gormbox/internal/sqldialect
            - github.com/gormbox/gormbox/internal/relay
            - github.com/gormbox/gormbox/internal/storeaccess
            - github.com/gormbox/gormbox/internal/textcheck
        gormplugin:
          files: ["**/gormplugin/**", "!$test", "!**/tests/**"]
          list-mode: strict
          allow:
            - $gostd
            - gorm.io/gorm
            - github.com/gormbox/gormbox/internal/callers
            - github.com/gormbox/gormbox/internal/gormpool
            - github.com/gormbox/gormbox/outbox
            - github.com/gormbox/gormbox/dialects
            - github.com/gormbox/gormbox/internal/journal
            - github.com/gormbox/gormbox/internal/relay
            - github.com/gormbox/gormbox/internal/storeaccess
            - github.com/gormbox/gormbox/internal/textcheck
        watermilladapter:
          files: ["**/watermilladapter/*.go", "!$test", "!**/tests/**"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ThreeDotsLabs/watermill/
            - go.opentelemetry.io/otel
            - github.com/gormbox/gormbox/outbox
            - github.com/gormbox/gormbox/internal/relay
            - github.com/gormbox/gormbox/internal/storeaccess
            - github.com/gormbox/gormbox/internal/textcheck
        publishers:
          files: ["**/watermilladapter/*/*.go", "!**/watermilladapter/inbox/*.go", "!$test", "!**/tests/**"]
          deny:
            - pkg: gorm.io
              desc: only the inbox uses GORM
            - pkg: github.com/gormbox/gormbox/dialects
              desc: publishers know nothing of the store
        examples:
          files: ["**/examples/**", "!**/tests/**"]
          deny:
            - pkg: github.com/gormbox/gormbox/internal
              desc: an example imports only what an application can
        root:
          files: ["$all", "!**/tests/**"]
          deny:
            - pkg: github.com/stretchr/testify
              desc: test tools belong in the tests module, or they reach every application's go.sum
            - pkg: go.uber.org/goleak
              desc: test tools belong in the tests module
            - pkg: pgregory.net/rapid
              desc: test tools belong in the tests module

formatters:
  enable: [gofmt, goimports]
