# Finds a PostgreSQL for the tests, or starts one. Sourced by .ci/run.

own_cluster=

# Exports TEST_DATABASE_URL. The tests create and drop a database of their own beside that one.
use_postgres() {
  export TEST_DATABASE_URL=${TEST_POSTGRES_URL:-postgres://postgres@127.0.0.1:5432/postgres}
  .venv/bin/python -c 'import psycopg, sys; psycopg.connect(sys.argv[1], connect_timeout=5)' \
    "$TEST_DATABASE_URL" 2>/dev/null && return

  local port
  port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  own_cluster=$(as_postgres mktemp -d)
  postgres_tool initdb --auth trust --username postgres --encoding UTF8 --no-locale >/dev/null
  postgres_tool pg_ctl start --wait --log "$own_cluster/log" \
    -o "-h 127.0.0.1 -p $port -k $own_cluster"
  TEST_DATABASE_URL=postgres://postgres@127.0.0.1:$port/postgres
}

stop_own_postgres() {
  [ -n "$own_cluster" ] || return 0
  postgres_tool pg_ctl stop --mode immediate || true
  rm -rf "$own_cluster"
}

postgres_tool() {
  local bin
  bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
  as_postgres "$bin/$1" -D "$own_cluster/data" "${@:2}"
}

# PostgreSQL refuses to run as root.
as_postgres() {
  if [ "$(id -u)" = 0 ]; then (cd / && runuser -u postgres -- "$@"); else "$@"; fi
}
