# Installs whichever of the programs that the tests need is missing. Sourced by .ci/run.

install_missing_programs() {
  local missing=() program as_root=()
  for program in make curl jq git openssl chromium redis-server; do
    hash "$program" 2>/dev/null || missing+=("$program")
  done
  python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3 python3-venv)
  python3 -c 'import ctypes; ctypes.CDLL("libgomp.so.1")' 2>/dev/null || missing+=(libgomp1)
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
  [ -x /usr/lib/rabbitmq/bin/rabbitmq-server ] || missing+=(rabbitmq-server)
  [ -x /usr/sbin/nginx ] || missing+=(nginx)
  [ ${#missing[@]} -gt 0 ] || return 0

  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}"
}
