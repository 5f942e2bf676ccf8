#!/bin/sh
# Installs what tests/web needs beyond Debian's chromium, nginx and prometheus, unless it is there. Needs Node.js 20 with npm,
# and Python 3 with venv.
set -eu
cd "$(dirname "$0")/../web"
[ -d node_modules/playwright-core ] || npm ci --no-audit --no-fund
if [ ! -x venv/bin/schemathesis ]; then
    python3 -m venv venv
    venv/bin/pip install -q 'schemathesis~=4.32.5'
fi
