#!/usr/bin/env bash
# Checks the systemd unit and the Compose files, with neither systemd nor a container engine running.
set -euo pipefail
cd "$(dirname "$0")/.."
compose=$PWD/.peers/deploy/bin/docker-compose
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# `verify` wants the program to exist, and only warns of a key that it does not know.
sed 's|=/usr/bin/tomte|=/bin/true|' deploy/debian/tomte.service > "$work/tomte.service"
if systemd-analyze verify --man=no "$work/tomte.service" 2>&1 | grep tomte.service; then
  exit 1
fi
systemd-analyze security --offline=true --threshold=35 "$work/tomte.service" | tail -1

cp -r deploy "$work"
for file in "$work"/deploy/docker/*/compose.yaml; do
  (cd "$(dirname "$file")" && ./setup.sh > /dev/null && "$compose" config --quiet)
done
