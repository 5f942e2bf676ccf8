#!/bin/sh
# Installs moto for the tests in tests/ec2. It needs python3-venv.
set -eu
venv=${NODETIDE_MOTO:-/var/tmp/nodetide-moto}
"$venv/bin/python" -c 'import flask_cors, moto' 2>/dev/null && exit
python3 -m venv "$venv"
"$venv/bin/pip" install --quiet 'moto[ec2]==5.2.7' flask flask-cors
