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
          files: ["**/outbox/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/google/uuid
            - github.com/tidwall/gjson
            - google.golang.org/protobuf
            - go.opentelemetry.io/otel
            - github.com/gormbox/gormbox/outbox
            - github.com/gormbox/gormbox/internal/journal
            - github.com/gormbox/gormbox/internal/display
        dialects:
          files: ["**/dialects/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/google/uuid
            - go.opentelemetry.io/otel
            - github.com/gormbox/gormbox/outbox
            - github.com/gormbox/gormbox/dialects
            - github.com/gormbox/gormbox/internal/progress
            - github.com/gormbox/gormbox/internal/sqldialect
        gormplugin:
          files: ["**/gormplugin/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - gorm.io/gorm
            - github.com/gormbox/gormbox/outbox
            - github.com/gormbox/gormbox/dialects
            - github.com/gormbox/gormbox/internal/journal
        watermilladapter:
          files: ["**/watermilladapter/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/ThreeDotsLabs/watermill/
            - go.opentelemetry.io/otel
            - github.com/gormbox/gormbox/outbox
        publishers:
          files: ["**/watermilladapter/*/*.go", "!**/watermilladapter/inbox/*.go", "!$test"]
          deny:
            - pkg: gorm.io
              desc: only the inbox uses GORM
            - pkg: github.com/gormbox/gormbox/dialects
              desc: publishers know nothing of the store

formatters:
  enable: [gofmt, goimports]
