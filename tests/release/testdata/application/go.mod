module example.com/application

go 1.25.0

require (
	github.com/prometheus/client_golang v1.22.0
	go.opentelemetry.io/otel v1.38.0
	go.opentelemetry.io/otel/sdk v1.38.0
	go.opentelemetry.io/otel/sdk/log v0.14.0
	gorm.io/driver/postgres v1.6.0
	gorm.io/gorm v1.30.0
)
