# shellcheck shell=bash
# Functions shared by the set-up scripts. Their messages go to stderr, so that a wrapped command keeps stdout.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/arclight/tools
missing=()
apt_updated=false

say() { echo "$*" >&2; }
fail() { say "$@"; exit 1; }
has() { command -v "$1" >/dev/null; }
has_library() { PATH=$PATH:/sbin:/usr/sbin ldconfig -p | grep -F "$1" >/dev/null; }

# need PACKAGE CHECK... notes a Debian package as missing unless the check passes.
need() {
  local package=$1
  shift
  "$@" >/dev/null 2>&1 || missing+=("$package")
}

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@")
  if [ "$(id -u)" = 0 ]; then "${command[@]}"; else sudo "${command[@]}"; fi >&2
}

# prepare_apt PACKAGES refreshes the package lists, or says how to install the packages by hand.
prepare_apt() {
  has apt-get || fail "Only Debian and Ubuntu are set up automatically; install your system's equivalents of these packages and try again: $*"
  [ "$(id -u)" = 0 ] || has sudo || fail "Packages are missing and there is no sudo; as root, run: apt-get install $*"
  # One dead third-party source fails the update, yet the rest of the lists are fine.
  $apt_updated || apt_get update || true
  apt_updated=true
}

install_missing() {
  [ ${#missing[@]} -gt 0 ] || return 0
  say "Installing missing system packages: ${missing[*]}"
  prepare_apt "${missing[@]}"
  apt_get install -y --no-install-recommends "${missing[@]}" ||
    fail "These packages could not be installed; see the messages above: ${missing[*]}"
  missing=()
}

need_build_packages() {
  need ca-certificates compgen -G '/etc/ssl/certs/*.crt'
  need gcc has gcc
  need libc6-dev test -e /usr/include/stdio.h
  need pkg-config has pkg-config
  need libgl-dev test -e /usr/include/GL/glx.h
  need libx11-dev test -e /usr/include/X11/Xlib.h
  need libxcursor-dev test -e /usr/include/X11/Xcursor/Xcursor.h
  need libxrandr-dev test -e /usr/include/X11/extensions/Xrandr.h
  need libxinerama-dev test -e /usr/include/X11/extensions/Xinerama.h
  need libxi-dev test -e /usr/include/X11/extensions/XInput2.h
  need libxxf86vm-dev test -e /usr/include/X11/extensions/xf86vmode.h
}

need_python() {
  need python3-venv python3 -c 'import ensurepip'
  need python3-pip python3 -m pip --version
}

# once FOLDER COMMAND... has the command fill a folder of the cache, unless it has done so before.
once() {
  local folder=$1
  shift
  mkdir -p "$cache"
  (
    flock 9
    [ ! -e "$folder/.done" ] || exit 0
    say "Installing $(basename "$folder") into $cache"
    rm -rf "$folder"
    "$@" >&2
    touch "$folder/.done"
  ) 9>"$folder.lock"
}

# make_venv FOLDER REQUIREMENT...
make_venv() {
  local folder=$1
  shift
  python3 -m venv "$folder"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}
