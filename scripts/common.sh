# shellcheck shell=bash
# Sourced by the scripts beside it, from the checkout's root. It keeps to bash 3.2, which macOS has.

fail() {
    echo "$*" >&2
    exit 1
}

on_path() { command -v "$1" >/dev/null; }

as_root() {
    if [ "$EUID" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Takes the name of a Debian package.
is_present() {
    case $1 in
        ca-certificates) ! on_path apt-get || [ -s /etc/ssl/certs/ca-certificates.crt ] ;;
        iproute2) [ "$(uname)" = Darwin ] || on_path ip || [ -x /usr/sbin/ip ] ;;
        nats-server) on_path nats-server || [ -x /usr/sbin/nats-server ] ;;
        nodejs) on_path node ;;
        postgresql) on_path initdb || compgen -G "/usr/lib/postgresql/*/bin/initdb" >/dev/null ;;
        python3-venv) on_path uv || [ -x .tools/uv/bin/uv ] || python3 -c 'import ensurepip' 2>/dev/null ;;
        *) on_path "$1" ;;
    esac
}

# Installs whatever is missing of the hub's packages and of those given.
need_packages() {
    local package missing=()
    for package in ca-certificates curl nats-server perl python3-venv tmux "$@"; do
        is_present "$package" || missing+=("$package")
    done
    if [ ${#missing[@]} = 0 ]; then
        return
    elif [ "$(uname)" = Darwin ]; then
        fail "Run \`brew install $(echo "${missing[*]}" | sed 's/python3-venv/uv/; s/nodejs npm/node/')\`, then run this again."
    elif ! on_path apt-get; then
        fail "Install these with your system's package manager, then run this again: ${missing[*]}."
    fi
    apt_install "${missing[@]}"
}

apt_install() {
    local status=0 by_hand="As root, run \`apt-get update && apt-get install $*\`, then run this again."
    echo "Installing system packages: $*"
    as_root true 2>/dev/null || fail "That needs root or sudo. $by_hand"
    # One broken source fails the update, though the others may have all that is needed.
    as_root apt-get update -qq || true
    # Every release has tmux: if that is unknown too, the fault is in the package lists.
    if [[ " $* " = *" nats-server "* ]] && apt-cache show tmux &>/dev/null && ! apt-cache show nats-server &>/dev/null; then
        fail "This release has no nats-server package. Put nats-server 2.9 or later on the PATH" \
            "(from https://github.com/nats-io/nats-server/releases), then run this again."
    fi
    as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "$@" >/dev/null || status=$?
    if [[ " $* " = *" nats-server "* ]] && is_present nats-server; then
        disable_nats_service
    fi
    [ "$status" = 0 ] || fail "apt-get failed. $by_hand"
}

# The package enables a server on port 4222 with no password. A hub starts a private one instead.
disable_nats_service() {
    if [ -d /run/systemd/system ]; then
        as_root systemctl disable --now --quiet nats-server.service
    else
        as_root rm -f /etc/systemd/system/multi-user.target.wants/nats-server.service
    fi
}

# Sets $uv. The PATH stays as it was, since the hub hands its own on to every agent.
need_uv() {
    uv=$(command -v uv) || uv=$PWD/.tools/uv/bin/uv
    if [ ! -x "$uv" ]; then
        echo "Installing uv into .tools/uv"
        python3 -m venv --clear .tools/uv
        .tools/uv/bin/python -m pip install --quiet --disable-pip-version-check --only-binary :all: 'uv~=0.14.0'
    fi
}
