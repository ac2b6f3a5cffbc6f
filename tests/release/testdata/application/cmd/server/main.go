// Server stands for an application that existed before it took gormbox. It is only compiled.
// Its sdk/log does not compile against a much newer OpenTelemetry.
package main

import (
	"log"
	"net/http"
	"os"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
)

func main() {
	otel.SetTracerProvider(sdktrace.NewTracerProvider())
	sdklog.NewLoggerProvider().Logger("server")
	if _, err := gorm.Open(postgres.Open(os.Getenv("DATABASE_URL"))); err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", promhttp.Handler()))
}
