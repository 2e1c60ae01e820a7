# shellcheck shell=bash
# Git's filter for LFS files, with no network: `smudge`, or `clean PATH`.
version='version https://git-lfs.github.com/spec/v1'
is_pointer() { cmp -s -n ${#version} - <(echo "$version"); }
file=$(mktemp) || exit
trap 'rm -f "$file"' EXIT
cat > "$file"
if is_pointer < "$file"; then
  object=$(git config tomte.supplement):lfs/$(sed -n 's/^oid sha256://p' "$file")
  { [[ $1 == smudge ]] && git cat-file blob "$object" 2> /dev/null; } || cat "$file"
elif [[ $1 == smudge || ! -s $file ]] ||
  [[ $(git hash-object --no-filters "$file") == "$(git rev-parse --quiet --verify "HEAD:$2")" ]]; then
  # It was committed whole, whatever its attributes say.
  cat "$file"
else
  printf '%s\noid sha256:%s\nsize %s\n' "$version" "$(sha256sum < "$file" | cut -c-64)" "$(wc -c < "$file")"
fi
