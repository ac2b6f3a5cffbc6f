#!/usr/bin/env bash
# Usage: install.sh DIR NAME
# Unpacks one server or tool into DIR/NAME. Nothing is installed system-wide and nothing is started.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
name=$2
prefix=$1/$name

from_conda() {
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

from_debian() {
	# With an empty status file, apt fetches every dependency, whatever the machine has installed.
	local apt=(apt-get -qq -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" -o Dir::State::status="$prefix/apt/status"
		-o Dir::Cache="$prefix/apt" -o Dir::State::Lists="$prefix/apt/lists")
	mkdir -p "$prefix/apt/archives/partial" "$prefix/apt/lists/partial"
	touch "$prefix/apt/status"
	"${apt[@]}" update
	"${apt[@]}" install --yes --download-only --no-install-recommends "$@"
	# The C library must be the one that belongs to the machine's loader.
	rm -f "$prefix"/apt/archives/libc6_*.deb
	for package in "$prefix"/apt/archives/*.deb; do
		dpkg --extract "$package" "$prefix"
	done
	rm -rf "$prefix/apt"
}

from_maven() {
	from_conda 'openjdk>=21' maven
	# The machine's own Maven comes first: it knows the local mirrors and certificates.
	PATH=$PATH:$prefix/bin mvn --batch-mode --quiet --file "$here/pom.xml" --activate-profiles "$name" \
		dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$prefix/jars"
}

# Tests that run side by side may ask for the same tool.
mkdir -p "$1"
exec 9>"$prefix.lock"
command -v flock >/dev/null && flock 9
[ -e "$prefix/.installed" ] && exit 0
echo "installing $name into $prefix" >&2
rm -rf "$prefix"
case $name in
postgres) from_conda postgresql ;;
mysql) from_conda mysql-server=8 mysql-client=8 ;;
mariadb) from_debian mariadb-server-core mariadb-client-core ;;
pgbouncer) from_debian pgbouncer ;;
rabbitmq) from_conda 'rabbitmq-server>=4' ;;
redis) from_conda redis-server ;;
nats) GOFLAGS= GOBIN=$prefix go install github.com/nats-io/nats-server/v2@v2.15.3 ;;
kafka | debezium) from_maven ;;
chromium) from_debian chromium fonts-dejavu-core ;;
promtool) from_debian prometheus ;;
golangci-lint) from_conda golangci-lint=2.12 ;;
*)
	echo "install.sh: unknown name $name" >&2
	exit 2
	;;
esac
touch "$prefix/.installed"
