#!/bin/sh
# Lints and type-checks the dashboard's JavaScript and its browser tests. Needs Node.js 20 and npm.
set -eu
cd "$(dirname "$0")/../.."
tools=tests/web/node_modules/.bin
[ -x $tools/tsc ] || npm ci --prefix tests/web --no-audit --no-fund
$tools/eslint --config tests/web/eslint.config.js --max-warnings 0 src/http/dashboard tests/web
$tools/tsc --project src/http/dashboard
$tools/tsc --project tests/web
