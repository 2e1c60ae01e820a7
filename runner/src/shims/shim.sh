#!/bin/bash
# Stands in for a test runner during a proof, so that it names every test and does not stop at the
# first failure. Called as `with PROGRAM ...`, or under the runner's own name.
shims=${0%/*}
plain_path=${PATH//"$shims:"/}
if [[ ${0##*/} == with ]]; then
  program=$1
  shift
elif ! program=$(PATH=$plain_path type -P "${0##*/}"); then
  echo "${0##*/}: command not found" >&2
  exit 127
fi

# Tests that start a runner themselves get the real one.
run() { PATH=$plain_path exec "$program" "$@"; }

# Whether there are texts after the pattern, and it fits each. If not, a selective run runs everything.
all_fit() {
  local text
  for text in "${@:2}"; do [[ $text =~ $1 ]] || return; done
  (($# > 1))
}

# Reads the selection, which is not meant for runners that the tests start.
take_selection() {
  mapfile -t files < <(printf %s "$TOMTE_ONLY_FILES")
  mapfile -t names < <(printf %s "$TOMTE_ONLY_TESTS")
  unset TOMTE_ONLY_FILES TOMTE_ONLY_TESTS
}

# Both harnesses take parts of names as filters.
rust_filters() {
  take_selection
  [[ " $* " != *" --exact "* ]] && all_fit '^[[:alnum:]_][^*]*$' "${names[@]}" || names=()
  export CARGO_TERM_QUIET=false CARGO_TERM_COLOR=never INSTA_UPDATE=no
}

cargo_test() {
  local added=
  rust_filters "$@"
  for arg; do
    case $arg in
      -q | --quiet | --no-fail-fast | --fail-fast | --nocapture | --no-capture | --format=terse | --color=always) ;;
      test | t) args+=("$arg"); [[ $added ]] || args+=(--no-fail-fast); added=1 ;;
      *) args+=("$arg") ;;
    esac
  done
  ((${#names[@]} == 0)) || [[ " $* " == *" -- "* ]] || args+=(--)
  run "${args[@]}" "${names[@]}"
}

cargo_nextest() {
  local config ours
  rust_filters "$@"
  config=$(mktemp "$TOMTE_FOLDER"/tmp/tomte-XXXXXXXX)
  printf '[profile.default.junit]\npath = "%s.xml"\n' "$config" > "$config"
  ours=(--no-fail-fast --no-tests=pass "--tool-config-file=tomte:$config" "${names[@]}")
  while (($#)); do
    case $1 in
      --max-fail | --no-tests) shift ;;
      --fail-fast | --ff | --no-fail-fast | --nff | --max-fail=* | --no-tests=* | --nocapture | --no-capture) ;;
      run | r) args+=("$1" "${ours[@]}"); ours=() ;;
      *) args+=("$1") ;;
    esac
    shift
  done
  run "${args[@]}"
}

go_test() {
  local only=()
  take_selection
  # A method is run by a function that may be in any file.
  if ((${#names[@]} == 0)) && all_fit '^/.*_test\.go$' "${files[@]}" && ! grep -qs '^func (.*) Test' "${files[@]}"; then
    mapfile -t names < <(grep -Ehos '^func (Test|Example|Fuzz)[^ (]*' "${files[@]}" | cut -c6-)
  fi
  all_fit '^(Test|Example|Fuzz)[[:alnum:]_]*$' "${names[@]}" && only=("-run=^($(IFS='|' && echo "${names[*]}"))\$")
  for arg in "${@:2}"; do [[ $arg =~ ^--?failfast(=|$) ]] || args+=("$arg"); done
  run test -json -count=1 "${only[@]}" "${args[@]}"
}

# Package managers put their own folders first on PATH, but all pass this variable on.
preload_node() {
  [[ $NODE_OPTIONS == *"$shims/js/preload.cjs"* ]] || export NODE_OPTIONS="$NODE_OPTIONS --require=$shims/js/preload.cjs"
}

node_test() {
  while (($#)); do
    case $1 in
      --test-reporter | --test-reporter-destination) shift ;;
      --test-reporter* | --watch | --test-update-snapshots) ;;
      *) args+=("$1") ;;
    esac
    shift
  done
  preload_node
  run --test-reporter=spec --test-reporter-destination=stdout \
    "--test-reporter=$shims/js/node.cjs" --test-reporter-destination=stdout "${args[@]}"
}

# Reports give tests by display names, which select nothing, and only in Java does a file name its class.
java_classes() {
  take_selection
  classes=
  if all_fit '/[[:alnum:]_]+\.java$' "${files[@]}"; then
    files=("${files[@]##*/}")
    classes=$(IFS=, && echo "${files[*]/%.java/*}")
  fi
}

maven() {
  java_classes
  for arg; do [[ $arg == -ff || $arg == --fail-fast ]] || args+=("$arg"); done
  if [[ $classes && " $* " != *" -Dtest="* ]]; then
    args+=("-Dtest=$classes" -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false)
  fi
  # Modules that depend on one with a red test would be left out.
  run "${args[@]}" --fail-at-end -Dmaven.test.failure.ignore=true -Dsurefire.skipAfterFailureCount=0 \
    -Dmaven.build.cache.enabled=false
}

gradle() {
  java_classes
  for arg; do [[ $arg =~ ^(-t|--continuous|--continue|--fail-fast|--configuration-cache)$ ]] || args+=("$arg"); done
  TOMTE_ONLY_CLASSES=$classes run "${args[@]}" --continue -Dorg.gradle.configuration-cache=false \
    --init-script "$shims/init.gradle"
}

args=()
launcher='^node (-[^ ]+ )*[^ ]*/(vitest|jest|npm|npx|pnpm|yarn)[^ /]* '
[[ "${program##*/} $* " =~ $launcher ]] && preload_node && exec "$program" "$@"
case "${program##*/} $* " in
  "cargo "*"nextest run "* | "cargo "*"nextest r "* | "cargo "*"nextest -"*" run "*) cargo_nextest "$@" ;;
  "cargo "*" nextest "* | "cargo nextest "*) ;;
  "cargo test "* | "cargo t "* | "cargo "[+-]*" test "*) cargo_test "$@" ;;
  "go test "*) go_test "$@" ;;
  "node --test "* | "node "*" --test "* | "node "*[./_\ -]test*js\ * | "node test"*js\ *) node_test "$@" ;;
  "node "*) preload_node ;;
  "pnpm "*) export npm_config_bail=false pnpm_config_bail=false ;;
  "mvn "* | "mvnw "* | "java "*" -Dmaven.multiModuleProjectDirectory="*) maven "$@" ;;
  "gradle "* | "gradlew "* | "java "*"-Dorg.gradle.appname="*) gradle "$@" ;;
  "pytest "* | python*" -m pytest "*)
    [[ " $* " == *" -- "* ]] || set -- "$@" --maxfail=0
    run "$@"
    ;;
  python*) export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$shims/site ;;
esac
exec "$program" "$@"
