#!/usr/bin/env bash
# Runs `tomte demo --exit` as a new user would: outside the checkout, not as root, with no variables.
#   try_install.sh               from `cargo install --git` of this checkout's HEAD, then from that binary's package
#   try_install.sh package FILE  from one package
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d /tmp/tomte-install-XXXXXX)
trap 'rm -rf "$work"' EXIT

# demo NAME FOLDER: with the folder's `tomte`, and as few privileges as the systemd unit leaves.
demo() {
  local home=$work/home-$1 user=()
  chmod -R a+rX "$work"
  mkdir "$home"
  if ((EUID == 0)); then
    chown 65534:65534 "$home"
    user=(--reuid=65534 --regid=65534 --clear-groups --bounding-set=-all)
  fi
  setpriv --no-new-privs "${user[@]}" env -i --chdir="$home" HOME="$home" PATH=/usr/bin:/bin "$2/tomte" demo --exit
  echo "$1: passed"
}

from_package() {
  dpkg-deb --extract "$1" "$work/package"
  demo package "$work/package/usr/bin"
}

if (($# == 2)) && [[ $1 == package ]]; then
  from_package "$2"
elif (($# == 0)); then
  # From outside, so that nothing of the checkout but its commits is used.
  [[ -z ${CARGO_TARGET_DIR:-} ]] || CARGO_TARGET_DIR=$(realpath -m "$CARGO_TARGET_DIR")
  (cd "$work" && cargo install --locked --git "file://$checkout" --root "$work/cargo")
  demo cargo "$work/cargo/bin"
  package=$("$checkout/deploy/debian/build.sh" "$work/cargo/bin/tomte" "${CARGO_TARGET_DIR:-$checkout/target}/debian")
  from_package "$package"
else
  echo "usage: $0 [package FILE]" >&2
  exit 64
fi
