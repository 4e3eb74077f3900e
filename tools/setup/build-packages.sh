#!/usr/bin/env bash
# Installs the system packages that building the window needs, if any are missing.
set -euo pipefail
# shellcheck source=tools/setup/common.sh
source "$(dirname "$0")/common.sh"

# Elsewhere the C compiler brings all the headers with it.
[ "$(uname)" = Linux ] || exit 0
need_build_packages
install_missing
