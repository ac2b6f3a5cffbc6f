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

run_main_job() {
	go get . 2>&1 | { grep -v '^go: \(downloading\|added\|upgraded\)' || true; }
	go run . | grep 'received order.paid'
}

install_command() {
	GOBIN=$PWD/bin go install "$module/cmd/gormbox@$1"
	bin/gormbox migrate --database sqlite:app.db
	bin/gormbox status --database sqlite:app.db --json | grep '"pending": 0'
}

new_application from-clone
go mod edit -require "$module@v0.0.0" -replace "$module=../gormbox"
run_main_job

echo "== an application on Postgres and RabbitMQ compiles no other driver or client"
mkdir lean
cat >lean/main.go <<GO
package main

import (
	_ "$module/gormplugin"
	_ "$module/watermilladapter"
	_ "$module/watermilladapter/inbox"
	_ "$module/watermilladapter/rabbitmq"
	_ "gorm.io/driver/postgres"
)

func main() {}
GO
go get ./lean 2>/dev/null
go list -deps ./lean >packages
grep -q amqp091 packages
if grep -v "^$module/" packages | grep -Ei 'mysql|sqlite|sarama|kafka|nats|redis'; then
	exit 1
fi

new_application from-git
(
	export GOPRIVATE=$module GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
	export GIT_CONFIG_KEY_0="url.file://$work/gormbox.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
	go get "$module@$commit"
	run_main_job
	install_command "$commit"
)

new_application from-zip
version=v0.0.1-check.g$commit
versions=$work/proxy/$module/@v
mkdir -p "$versions"
git -C "$work/gormbox" archive --format zip --prefix "$module@$version/" --output "$versions/$version.zip" HEAD
cp "$root/go.mod" "$versions/$version.mod"
echo "{\"Version\": \"$version\"}" >"$versions/$version.info"
echo "$version" >"$versions/list"
GOPROXY=file://$work/proxy,$(go env GOPROXY)
export GOPROXY
go get "$module@$version"
run_main_job
install_command "$version"

cd "$root"
for system in windows darwin; do
	echo "== $system"
	GOOS=$system go build ./...
done
