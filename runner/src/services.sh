# shellcheck shell=bash
# The start of a script that runs a command beside its repository's services.
data=$(mktemp -d /tmp/.services.XXXXXX) || exit
trap 'rm -rf "$data" 2> /dev/null' EXIT
names=() ports=() pids=()

# NAME PORT COMMAND
start() {
  local own=$data/${#pids[@]}
  mkdir "$own"
  SERVICE_DATA=$own bash -c "$3" &> "$own.log" &
  names+=("$1") ports+=("$2") pids+=($!)
  disown
}

is_ready() {
  # PostgreSQL listens a moment before it lets anyone in.
  local state=$data/$1/postgres/postmaster.pid
  { : <> "/dev/tcp/127.0.0.1/${ports[$1]}"; } 2> /dev/null && [[ ! -f $state || $(< "$state") == *ready* ]]
}

all_ready() {
  local n
  for n in "${!pids[@]}"; do
    until is_ready "$n"; do
      if ! kill -0 "${pids[n]}" 2> /dev/null || ((SECONDS > 60)); then
        echo "The service ${names[n]} did not start on port ${ports[n]}:"
        tail -n 20 "$data/$n.log"
        return 1
      fi
      sleep 0.01
    done
  done
}
