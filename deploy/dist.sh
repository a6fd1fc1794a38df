#!/bin/sh
# Builds an archive for each target, and their checksums. `make dist` calls it.
# Usage: dist.sh OUT VERSION SYSTEM/ARCH...
set -eu
out=$1 version=$2
shift 2
mkdir -p "$out"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Root unpacks files to their recorded owner, who is somebody else on another host.
if tar --version | grep -q GNU; then
	owner='--owner=0 --group=0'
else
	owner='--uid 0 --gid 0'
fi

for target in "$@"; do
	name=slipway_${version}_${target%/*}_${target#*/}
	mkdir -p "$stage/$name/deploy"
	# DIST_FLAGS is a list of words.
	# shellcheck disable=SC2086
	GOOS=${target%/*} GOARCH=${target#*/} go build $DIST_FLAGS \
		-ldflags "-s -w -X github.com/slipway-dev/slipway/starter.version=$version" -o "$stage/$name/slipway" ./cmd/slipway
	go run ./deploy/notices "$target" >"$stage/$name/THIRD_PARTY_NOTICES.txt"
	cp -R README.md docs examples "$stage/$name"
	cp deploy/slipway.service deploy/alerts.yaml "$stage/$name/deploy"
	# shellcheck disable=SC2086
	tar -czf "$out/$name.tar.gz" $owner --numeric-owner -C "$stage" "$name"
done

cd "$out"
if command -v sha256sum >/dev/null; then
	sha256sum "slipway_${version}_"*.tar.gz >SHA256SUMS
else
	shasum -a 256 "slipway_${version}_"*.tar.gz >SHA256SUMS
fi
