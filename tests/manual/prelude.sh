# What comes before a page's commands. HOME is a temporary folder.

trap 'echo "failed: $BASH_COMMAND"' ERR
# The test kills them too, unless it is itself interrupted.
trap 'kill -KILL $(jobs -p) 2>/dev/null || true' EXIT

export HEXRANK_SERVER=127.0.0.1:7440 HEXRANK_API=127.0.0.1:7442
printf '%s\n' fail silent show-error 'write-out = "\n"' >~/.curlrc
# A busy test machine must not be taken for a state server that is down. Few plans make a simulated day short.
echo 'routing = { state_s = 20, plan_s = 7200 }' >~/orders.toml

# A server answers whoever has connected once it is ready, so an open port is enough.
await_server() {
  until (: <>"/dev/tcp/${1%:*}/${1##*:}") 2>/dev/null; do
    kill -0 $! || return
    sleep 0.05
  done
}

must_fail() {
  if "$@"; then
    echo "it should have failed: $*"
    return 1
  fi
}

parse_only() {
  "$@" --help >/dev/null
}
