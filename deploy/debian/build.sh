#!/usr/bin/env bash
# Packages a built binary, and prints the package's path. It needs dpkg-dev, and not root.
set -euo pipefail
umask 022
(($# == 2)) || { echo "usage: $0 BINARY FOLDER" >&2; exit 64; }
binary=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
cd "$(dirname "$0")"

version=$("$binary" --version | cut -d' ' -f2 | tr - '~')
architecture=$(dpkg --print-architecture)
maintainer="${DEBFULLNAME:-Tomte maintainers} <${DEBEMAIL:-tomte@example.org}>"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/tomte
doc=usr/share/doc/tomte

# put MODE PATH: writes its input into the package.
put() {
  install -D -m "$1" /dev/stdin "$root/$2"
}

put 755 usr/bin/tomte < "$binary"
put 644 etc/tomte/tomte.toml < tomte.toml
put 600 etc/tomte/environment < environment
put 644 lib/systemd/system/tomte.service < tomte.service
put 644 usr/share/lintian/overrides/tomte < lintian-overrides
put 644 $doc/copyright < copyright
"$binary" completions bash | put 644 usr/share/bash-completion/completions/tomte
"$binary" completions zsh | put 644 usr/share/zsh/vendor-completions/_tomte
"$binary" completions fish | put 644 usr/share/fish/vendor_completions.d/tomte.fish
gzip -9n < tomte.1 | put 644 usr/share/man/man1/tomte.1.gz
install -D -m 644 -t "$root/$doc" ../../README.md ../../CHANGELOG.md
install -D -m 644 -t "$root/$doc/docs" ../../docs/*
printf 'tomte (%s) stable; urgency=medium\n\n  * See CHANGELOG.md.\n\n -- %s  %s\n' \
  "$version" "$maintainer" "$(date -uR -d "@${SOURCE_DATE_EPOCH:-$EPOCHSECONDS}")" | gzip -9n | put 644 $doc/changelog.gz

install -D -m 755 -t "$root/DEBIAN" postinst prerm postrm
(cd "$root" && find etc -type f | sort | sed 's|^|/|') | put 644 DEBIAN/conffiles
(cd "$root" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum) | put 644 DEBIAN/md5sums

# The libraries' versions are those that this very binary needs.
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O "$root/usr/bin/tomte")
put 644 DEBIAN/control << END
Package: tomte
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk --apparent-size --exclude DEBIAN "$root" | cut -f1)
Depends: ${libraries#*=}, adduser, bubblewrap, ca-certificates, git, nats-server (>= 2.9.10), python3
Recommends: git-lfs, openssh-client
Suggests: postgresql
Section: devel
Priority: optional
Description: always-on teammate that turns overheard bugs into proven pull requests
 Tomte listens to GitHub, Feishu and mail. When someone mentions a bug, it
 reproduces the bug in a sandbox, fixes it, proves the fix by running the tests
 itself, and opens a small pull request. If it cannot, nobody hears a thing.
END

package=$out/tomte_${version}_$architecture.deb
dpkg-deb --root-owner-group "-Z${DEB_COMPRESSION:-xz}" --build "$root" "$package" >&2
echo "$package"
