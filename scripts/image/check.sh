#!/usr/bin/env bash
# Usage: check.sh <podman|docker> [--stand-ins]
# Builds the image, starts docker-compose.yml from it with a scripted model, and takes commands through that fleet.
# With --stand-ins, or if the Node image cannot be pulled, it uses no image registry: see stand-ins.sh.
set -euo pipefail
cd "$(dirname "$0")/../.."

fail() {
  echo "check.sh: $*" >&2
  exit 1
}

[[ $* =~ ^(podman|docker)( --stand-ins)?$ ]] || fail "usage: check.sh <podman|docker> [--stand-ins]"
engine=$1 stand_ins=${2:-}
command -v "$engine" >/dev/null || fail "$engine is not on PATH."
[ "$engine" = docker ] || command -v docker-compose >/dev/null || fail "Podman needs docker-compose on PATH."

IMAGE=localhost/holdfast-check
PROJECT=holdfast-check-$$
scratch=$(mktemp -d)
files=(--file docker-compose.yml --file "compose/sandbox.$engine.yml" --file scripts/image/compose.check.yml)
compose_program=(docker compose)
background=()

# With no variables but the engine's, so that the caller's own keys and settings stay out of the fleet.
compose() {
  env -i PATH="$PATH" HOME="$HOME" ${DOCKER_HOST:+"DOCKER_HOST=$DOCKER_HOST"} \
    "${compose_program[@]}" --project-name "$PROJECT" --env-file "$scratch/env" "${files[@]}" "$@"
}

clean_up() {
  local status=$?
  if [ -e "$scratch/env" ]; then
    [ $status = 0 ] || compose logs --tail 10 >&2 || true
    # `down` alone gives up on the drain hook of a worker that is not running.
    compose --progress quiet kill || true
    compose --progress quiet rm --force --volumes >/dev/null || true
    compose --progress quiet down --volumes || status=1
  fi
  [ ${#background[@]} = 0 ] || kill "${background[@]}" || true
  rm -rf "$scratch"
  exit $status
}
trap clean_up EXIT

build() {
  local options=()
  if [ -n "$stand_ins" ] || ! "$engine" pull "docker.io/library/$(sed -n 's/^ARG NODE_IMAGE=//p' Dockerfile)"; then
    scripts/image/stand-ins.sh "$engine"
    options=(--network=host --build-arg NODE_IMAGE=localhost/holdfast-base)
    files+=(--file scripts/image/compose.stand-ins.yml)
  fi
  "$engine" build ${options[@]+"${options[@]}"} --tag $IMAGE .
}

# Compose talks to Podman through its API.
start_podman() {
  compose_program=(docker-compose) DOCKER_HOST=unix://$scratch/podman.sock
  podman system service --time 0 "$DOCKER_HOST" &
  background+=($!)
  until [ -S "$scratch/podman.sock" ]; do
    kill -0 $! || fail "Podman's API did not start."
    sleep 0.1
  done
  # Podman leaves health checks to systemd, so a machine without it runs none.
  while sleep 2; do
    for id in $(podman ps --quiet --filter "name=^$PROJECT-" --filter health=starting --filter health=unhealthy); do
      podman healthcheck run "$id" >/dev/null 2>&1 || true
    done
  done &
  background+=($!)
}

start_fleet() {
  for name in POSTGRES_PASSWORD OBJECTS_SECRET HOLDFAST_SECRET_KEY HOLDFAST_TOKEN; do
    echo "$name=$(openssl rand -hex 32)"
  done >"$scratch/env"
  compose --progress quiet up --no-build --wait --wait-timeout 300
  compose exec -T control-plane sh -c 'echo "allowed_hosts: [control-plane]" > /var/lib/holdfast/config.yaml'
  compose --progress quiet restart control-plane
  compose --progress quiet up --no-build --no-deps --wait --wait-timeout 300 control-plane
  echo "ok: every service is healthy"
  token=$(compose exec -T control-plane holdfast tokens create checker --role admin 2>/dev/null)
}

# As a team member would from another machine: over the network, with a token.
holdfast() {
  compose exec -T --env HOLDFAST_URL=http://control-plane:7234 --env "HOLDFAST_TOKEN=$token" model holdfast "$@"
}

expect() {
  local claim=$1 pattern=$2 output=$3
  [[ $output =~ $pattern ]] || fail "expected that $claim, but got:"$'\n'"$output"
  echo "ok: $claim"
}

check_approval() {
  local held
  held=$(holdfast run --empty 'echo "ran as $(id -un)"; cat /proc/[0-9]*/environ | grep -ac HOLDFAST_SECRET_[K]EY' || true)
  expect "a command is held" 'holdfast (approve [^ ]+) .*holdfast (watch [^ ]+)' "$held"
  local approve=${BASH_REMATCH[1]} watch=${BASH_REMATCH[2]} output
  holdfast $approve --binding "$(sed -nE "s/.*holdfast approve .* --binding '?([^']+)'?/\1/p" <<<"$held")" >/dev/null
  output=$(holdfast $watch --wait)
  expect "once approved, it runs as node" '│ ran as node.*Completed' "$output"
  expect "it finds no secret in any process" '│ 0'$'\n' "$output"
}

check_worker_container() {
  expect "a worker's container starts no second stack" 'No control plane runs here' \
    "$(compose exec -T worker holdfast list 2>&1 || true)"
  expect "it reaches the control plane with a token" 'aex_' \
    "$(compose exec -T --env HOLDFAST_URL=http://control-plane:7234 --env "HOLDFAST_TOKEN=$token" worker holdfast list)"
}

check_sandbox() {
  expect "doctor finds the sandbox" 'sandbox +bubblewrap' "$(compose exec -T worker holdfast doctor 2>&1 || true)"
  compose exec -T model sh -c 'cat > /tmp/agent.yaml' <<<'{sandbox: {hosts: ["control-plane:7234"]}, policy: {preset: sandbox}}'
  local output
  output=$(
    holdfast run --empty --agent /tmp/agent.yaml - <<'END' || true
echo written > a; cat a; touch /home/node/a
node -e 'http.createServer((_, reply) => reply.end("served")).listen(3000)' > /dev/null 2>&1 &
curl -s --retry 60 --retry-delay 1 --retry-connrefused http://localhost:3000
curl -s -o /dev/null -w 'listed %{http_code}' http://control-plane:7234/readyz
curl -s -o /dev/null -w 'unlisted %{http_code}' http://objects:8333/healthz
END
  )
  expect "a sandboxed command writes only its workspace" '│ written.*Read-only file system' "$output"
  expect "a server that one command starts answers the next" '│ served' "$output"
  expect "the sandbox reaches a listed host, and no other" '│ listed 200.*│ unlisted 403.*Completed' "$output"
}

check_drain() {
  local id
  id=$(holdfast run --empty --agent /tmp/agent.yaml --detach 'sleep 30')
  for _ in $(seq 60); do
    [[ $(holdfast status "$id") =~ running\ +\$\ sleep ]] && break
    sleep 1
  done
  compose --progress quiet stop worker
  expect "stopping the workers waits for a running command" 'exit 0 +\$ sleep' "$(holdfast status "$id")"
}

build
if [ "$engine" = podman ]; then start_podman; fi
start_fleet
check_approval
check_worker_container
check_sandbox
check_drain
echo "The image works. It takes $(($("$engine" image inspect --format '{{.Size}}' $IMAGE) / 1000000)) MB."
