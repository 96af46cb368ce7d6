#!/bin/sh
# Installs the programs that tests need, runs `go test` with the given flags
# on the packages in $TESTS or else on all, and says what was skipped. With
# CI=true a skip is a failure.
set -eu
cd "$(dirname "$0")/.."

# What cannot be installed is reported below, by the tests that needed it.
if command -v micromamba >/dev/null; then
	scripts/tools.sh >/dev/null || true
fi

race=-race
if [ "$(go env CGO_ENABLED)" != 1 ] && [ "${CI:-}" != true ]; then
	echo "Testing without the race detector, which needs a C compiler."
	race=
fi

# The compiler, the tests and the proxies that they start are all quicker if they collect their garbage less often.
export GOGC=400 GOMEMLIMIT=4GiB

# e2e/yaegi is a module of its own.
main= yaegi=
for pattern in ${TESTS:-./... ./e2e/yaegi/...}; do
	case $pattern in
	./e2e/yaegi*) yaegi="$yaegi .${pattern#./e2e/yaegi}" ;;
	*) main="$main $pattern" ;;
	esac
done

# The race detector cannot see into the programs that e2e starts. The packages that import
# Caddy have no concurrent code of their own, and compiling Caddy once more would take minutes.
watched= plain= faults=
if [ -n "$main" ]; then
	binaries=$(go list -test -f '{{.ImportPath}} {{.Deps}}' $main)
	unwatched='^[^ ]*/e2e/| \[?github.com/caddyserver/caddy/'
	names='s/^\([^ ]*\)\.test .*/\1/p'
	watched=$(echo "$binaries" | grep -Ev "$unwatched" | sed -n "$names")
	plain=$(echo "$binaries" | grep -E "$unwatched" | sed -n "$names")

	# Its floods need most of the processor, or the proxies time out before the limiter is tested.
	faults=$(echo "$plain" | grep '/e2e/faults$' || true)
	plain=$(echo "$plain" | grep -v '/e2e/faults$' || true)
fi

# Compile the oldest and the newest Caddy now, and not while tests with deadlines are running.
if [ -n "$plain$faults" ]; then
	echo "Compiling; the first time takes several minutes."
	go list -deps -export ./xcaddy >/dev/null
	go -C xcaddy/newest list -deps -export tool >/dev/null
fi

# Most tests wait for a server, so more of them, and more packages, can run at once than
# there are cores. `make lint` runs vet. The last line carries go's status through the pipe.
flags='-v -vet=off -count=1 -parallel 8 -timeout 20m'
interpreted=$(mktemp)
trap 'rm -f "$interpreted"' EXIT
{
	status=0
	[ -z "$plain" ] || go test -p $(($(getconf _NPROCESSORS_ONLN) + 1)) $flags "$@" $plain || status=$?
	[ -z "$faults" ] || go test $flags "$@" $faults || status=$?
	{ [ -z "$yaegi" ] || go -C e2e/yaegi test $flags "$@" $yaegi; } >"$interpreted" 2>&1 &
	[ -z "$watched" ] || go test $race $flags "$@" $watched || status=$?
	wait $! || status=$?
	cat "$interpreted"
	echo "=== STATUS $status"
} 2>&1 | awk -f scripts/report.awk
