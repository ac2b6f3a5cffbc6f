#!/usr/bin/env bash
# Installs gormbox as a new user would, in empty folders outside the checkout, and runs the main job.
# The sources are a clone, a git URL and a module zip, all made from the working tree.
set -euo pipefail

module=github.com/gormbox/gormbox
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
cache=$(go env GOMODCACHE)
export CGO_ENABLED=0 GONOSUMDB=$module

mkdir "$work/gormbox"
git -C "$root" ls-files -z --cached --others --exclude-standard | tar -C "$root" --null --ignore-failed-read -T - -cf - | tar -C "$work/gormbox" -xf -
git -C "$work/gormbox" init --quiet --initial-branch main
git -C "$work/gormbox" add --all
git -C "$work/gormbox" -c user.name=check -c user.email=check@example.invalid commit --quiet --message snapshot
commit=$(git -C "$work/gormbox" rev-parse --short=12 HEAD)

clean_up() {
	for copy in "$cache/$module"@*"$commit" "$cache/cache/download/$module/@v/"*"$commit".*; do
		[ ! -e "$copy" ] || { chmod -R u+w "$copy" && rm -rf "$copy"; }
	done
	rm -rf "$work"
}
trap clean_up EXIT

new_application() {
	echo "== $1"
	mkdir "$work/$1" && cd "$work/$1"
	go mod init example.com/app 2>/dev/null
	cp "$root/examples/quickstart/main.go" .
}

# readme_block prints the README's code block that matches a pattern.
readme_block() {
	awk -v pattern="$1" '
		/^```/ { if (inside && block ~ pattern) { printf "%s", block; found = 1 }; inside = !inside; block = ""; next }
		{ block = block $0 "\n" }
		END { exit !found }' "$root/README.md"
}

follow_readme() {
	readme_block 'go mod edit' | bash -e
}

modules_in_sum() {
	cut -d ' ' -f 1 go.sum | sort -u | wc -l
}

run_main_job() {
	go run . | grep 'received order.paid'
}

install_command() {
	GOBIN=$PWD/bin go install "$module/cmd/gormbox@$1"
	bin/gormbox migrate --database sqlite:app.db
	bin/gormbox status --database sqlite:app.db --json | grep '"pending": 0'
}

new_application from-clone
follow_readme
run_main_job

echo "== an application of 2025 takes the plugin"
cp -r "$root/tests/release/testdata/application" "$work/existing"
cd "$work/existing"
go mod tidy
go build ./...
before=$(modules_in_sum)
telemetry=$(go list -m go.opentelemetry.io/otel go.opentelemetry.io/otel/sdk go.opentelemetry.io/otel/sdk/log)
cat >cmd/server/outbox.go <<GO
package main

import (
	"context"

	"$module/gormplugin"
	"$module/outbox"
	"gorm.io/gorm"
)

func setUp(ctx context.Context, db *gorm.DB) (err error) {
$(readme_block 'db.Use' | sed '/^$/,$d')
	return err
}

$(readme_block 'outbox.Recorder')
GO
follow_readme
go build ./...
echo "go.sum had $before modules, and has $(modules_in_sum)"
[ $(($(modules_in_sum) - before)) -le 20 ]

echo "== it forwards to RabbitMQ, keeps its OpenTelemetry, and gets no other driver or client"
cat >cmd/server/forward.go <<GO
package main

import (
	"context"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"$module/gormplugin"
	"$module/watermilladapter"
	_ "$module/watermilladapter/inbox"
	"$module/watermilladapter/rabbitmq"
	"gorm.io/gorm"
)

func forward(ctx context.Context, db *gorm.DB, url string, logger watermill.LoggerAdapter) (err error) {
$(readme_block 'db.Use')
	return err
}
GO
follow_readme
go build ./...
echo "go.sum has $(modules_in_sum) modules"
diff <(echo "$telemetry") <(go list -m go.opentelemetry.io/otel go.opentelemetry.io/otel/sdk go.opentelemetry.io/otel/sdk/log)
grep -q amqp091 go.mod
# GORM's own tests bring gorm.io/driver/sqlite and mattn/go-sqlite3 into every go.sum.
if grep -Ei 'mysql|sqlite|sarama|kafka|nats|redis' go.mod || grep -Ei 'mysql|libtnb|modernc|sarama|kafka|nats|redis' go.sum; then
	exit 1
fi

new_application from-git
(
	export GOPRIVATE=$module GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
	export GIT_CONFIG_KEY_0="url.file://$work/gormbox.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
	go get "$module@$commit"
	go mod tidy
	run_main_job
	install_command "$commit"
)

new_application from-zip
version=v0.0.1-check.g$commit
versions=$work/proxy/$module/@v
mkdir -p "$versions"
# As in any module zip, the nested module is left out.
git -C "$work/gormbox" archive --format zip --prefix "$module@$version/" --output "$versions/$version.zip" HEAD -- . ':!tests'
cp "$root/go.mod" "$versions/$version.mod"
echo "{\"Version\": \"$version\"}" >"$versions/$version.info"
echo "$version" >"$versions/list"
GOPROXY=file://$work/proxy,$(go env GOPROXY)
export GOPROXY
go get "$module@$version"
go mod tidy
run_main_job
install_command "$version"

cd "$root"
for system in windows darwin; do
	echo "== $system"
	GOOS=$system go build ./...
done
