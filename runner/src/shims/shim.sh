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

args=()
case "${program##*/} $* " in
  "cargo "*" nextest "* | "cargo nextest "*) ;;
  "cargo test "* | "cargo t "* | "cargo "[+-]*" test "*)
    added=
    for arg; do
      case $arg in
        -q | --quiet | --no-fail-fast | --nocapture | --no-capture | --format=terse | --color=always) ;;
        test | t) args+=("$arg"); [[ $added ]] || args+=(--no-fail-fast); added=1 ;;
        *) args+=("$arg") ;;
      esac
    done
    CARGO_TERM_QUIET=false CARGO_TERM_COLOR=never run "${args[@]}"
    ;;
  "go test "*)
    for arg in "${@:2}"; do [[ $arg == -failfast ]] || args+=("$arg"); done
    run test -json "${args[@]}"
    ;;
  "node --test "* | "node "*" --test "* | "node "*[./_\ -]test*js\ * | "node test"*js\ *)
    while (($#)); do
      case $1 in
        --test-reporter | --test-reporter-destination) shift ;;
        --test-reporter*) ;;
        *) args+=("$1") ;;
      esac
      shift
    done
    run --test-reporter=spec --test-reporter-destination=stdout \
      --test-reporter=junit --test-reporter-destination=/tomte/results "${args[@]}"
    ;;
  "pytest "* | python*" -m pytest "*)
    [[ " $* " == *" -- "* ]] || set -- "$@" --maxfail=0
    run "$@"
    ;;
  python*) export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$shims/site ;;
esac
exec "$program" "$@"
