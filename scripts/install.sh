#!/usr/bin/env bash
# Installs what a fresh Debian or Ubuntu machine lacks, for each purpose named: run, test, lint, peers.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:$HOME/.cargo/bin

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Each argument is PACKAGE:TEST. A package is installed unless its test passes.
packages() {
  local wanted missing=()
  for wanted; do
    bash -c "${wanted#*:}" &> /dev/null || missing+=("${wanted%%:*}")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
  # Tomte and its tests start their own servers, so the packages' services would only sit there.
  for wanted in nats-server dovecot redis-server radicale; do
    if [[ " ${missing[*]}" == *" $wanted"* && -d /run/systemd/system ]]; then
      as_root systemctl disable --now "$wanted"
    fi
  done
}

# A virtualenv under .peers with the given packages.
venv() {
  local dir=.peers/$1
  shift
  [[ $(cat "$dir/installed" 2> /dev/null) == "$*" ]] && return
  packages 'python3-venv:python3 -c "import ensurepip"'
  python3 -m venv "$dir"
  "$dir/bin/pip" install --quiet "$@"
  echo "$*" > "$dir/installed"
}

# A folder under .peers with the given npm packages.
node_modules() {
  local dir=.peers/$1
  shift
  [[ $(cat "$dir/installed" 2> /dev/null) == "$*" ]] && return
  packages 'npm:type npm'
  npm install --silent --ignore-scripts --save-exact --prefix "$dir" "$@"
  echo "$*" > "$dir/installed"
}

# A sentence model from Hugging Face, in a folder under .peers.
sentence_model() {
  local dir=.peers/${1#*/} file
  [[ -d $dir ]] && return
  for file in config.json 1_Pooling/config.json sentence_bert_config.json tokenizer.json model.safetensors; do
    curl --fail --silent --show-error --location --retry 3 --create-dirs --output "$dir.part/$file" \
      "${HF_ENDPOINT:-https://huggingface.co}/$1/resolve/main/$file"
  done
  mv "$dir.part" "$dir"
}

# Maven runs offline from Debian's own repository, and pnpm from a store that holds the sample workspace's packages.
test_runners() {
  local plugins=/usr/share/maven-repo/org/apache/maven/plugins pnpm=pnpm@10.34.11 wanted
  packages 'default-jdk-headless:type javac' 'maven:test -x /usr/bin/mvn' 'junit4:test -f /usr/share/java/junit4.jar' \
    "libsurefire-java:test -d $plugins/maven-surefire-plugin" \
    "libmaven-compiler-plugin-java:test -d $plugins/maven-compiler-plugin" \
    "libmaven-resources-plugin-java:test -d $plugins/maven-resources-plugin" \
    'python3-setuptools:/usr/bin/python3 -c "import setuptools"' 'python3-wheel:/usr/bin/python3 -c "import wheel"' \
    'python3-venv:/usr/bin/python3 -c "import ensurepip"'
  if [[ ! -x .peers/runners/bin/cargo-nextest ]]; then
    micromamba create --yes --quiet --no-deps --prefix "$PWD/.peers/runners" --channel conda-forge \
      gradle=9.3.1 cargo-nextest=0.9.132
  fi
  wanted="$pnpm $(cat tests/peers/workspace/packages/*/package.json | cksum)"
  [[ $(cat .peers/js/installed 2> /dev/null) == "$wanted" ]] && return
  npm install --silent --ignore-scripts --prefix .peers/js "$pnpm" yarn@1.22.22
  cp -r tests/peers/workspace .peers/js/
  (cd .peers/js/workspace && ../node_modules/.bin/pnpm install --silent --ignore-scripts --no-frozen-lockfile --store-dir ../store)
  echo "$wanted" > .peers/js/installed
}

for purpose; do
  case $purpose in
    run)
      packages 'build-essential:type cc' 'git:test -x /usr/bin/git' 'bubblewrap:type bwrap' \
        'nats-server:type nats-server' 'python3:/usr/bin/python3 -c "import unittest"' 'curl:type curl' \
        'ca-certificates:test -s /etc/ssl/certs/ca-certificates.crt'
      if [[ $(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2> /dev/null) == 1 ]] &&
        ! bwrap --unshare-all --ro-bind / / true 2> /dev/null; then
        echo "AppArmor keeps bubblewrap from making a sandbox. docs/sandbox.md shows how to allow it." >&2
        exit 1
      fi
      if ! type cargo &> /dev/null; then
        echo "Installing Rust"
        curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path
      fi
      ;;
    test)
      packages 'postgresql:ls /usr/lib/postgresql/*/bin/initdb' 'python3-pytest:test -x /usr/bin/pytest' \
        'golang-go:test -x /usr/bin/go' 'nodejs:type node' 'util-linux:type setpriv flock' \
        'redis-server:type redis-server' 'git-lfs:type git-lfs' 'npm:type npm' 'dpkg-dev:type dpkg-shlibdeps' \
        'libfaketime:ls /usr/lib/*/faketime/libfaketimeMT.so.1'
      ;;
    lint)
      packages 'shellcheck:type shellcheck' 'systemd:type systemd-analyze'
      node_modules web eslint@9.39.5 @eslint/js@9.39.5 globals@17.15.1 stylelint@16.26.1 \
        stylelint-config-standard@39.0.1 typescript@5.9.3
      if [[ ! -x .peers/deploy/bin/cargo-deny ]]; then
        type micromamba &> /dev/null || { echo "cargo-deny, actionlint and Compose come from conda-forge: install micromamba" >&2; exit 1; }
        micromamba create --yes --quiet --no-deps --prefix "$PWD/.peers/deploy" --channel conda-forge \
          cargo-deny=0.19.0 actionlint=1.7.12 docker-compose=5.5.1
      fi
      venv lint 'ruff==0.14.*' 'mypy==1.18.*'
      ;;
    peers)
      packages 'radicale:type radicale' 'dovecot-imapd:type dovecot' 'npm:type npm' 'chromium:type chromium' \
        'fonts-noto-cjk:dpkg -s fonts-noto-cjk' 'fonts-inter:dpkg -s fonts-inter'
      node_modules browser playwright-core@1.64.1
      venv schemathesis schemathesis==4.32.5
      venv sdk 'lark-oapi==1.7.*' jsonschema
      if [[ ! -d .peers/node_modules/@octokit/webhooks-examples ]]; then
        npm install --silent --ignore-scripts --prefix .peers @octokit/openapi@24 @octokit/webhooks-examples@7
      fi
      if [[ ! -x .peers/conda/bin/mailpit ]]; then
        type micromamba &> /dev/null || { echo "Gitea, llama.cpp and Mailpit come from conda-forge: install micromamba" >&2; exit 1; }
        micromamba create --yes --quiet --prefix "$PWD/.peers/conda" --channel conda-forge gitea mailpit 'llama.cpp=*=cpu*'
      fi
      test_runners
      sentence_model ibm-granite/granite-embedding-107m-multilingual
      sentence_model sentence-transformers/all-MiniLM-L6-v2
      if [[ ! -f .peers/smol.gguf ]]; then
        venv convert gguf huggingface_hub ml_dtypes safetensors
        .peers/convert/bin/python scripts/small_model.py .peers/smol.gguf
      fi
      ;;
    *)
      echo "unknown purpose: $purpose" >&2
      exit 64
      ;;
  esac
done
