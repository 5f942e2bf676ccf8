#!/bin/sh
# Installs what checks the Compute Engine, Azure and OpenStack drivers, into a Python environment of its own.
set -eu
venv=/var/tmp/nodetide-clouds
cmp -s "$0" "$venv/installed-by" && exit

python3 -c 'import ensurepip' 2>/dev/null || { apt-get update -q && apt-get install -qy python3-venv; }
python3 -m venv "$venv"
# Only its discovery documents are used.
"$venv/bin/pip" install -q --no-deps google-api-python-client==2.204.1
# The second line is what Nova's test harness needs. Nova's builds hang on SQLAlchemy 2.1.
"$venv/bin/pip" install -q --no-compile azure-mgmt-compute==39.1.0 azure-mgmt-network==33.2.0 nova==34.0.0 keystone==30.0.0 \
    openstack-placement oslotest testtools testscenarios testresources ddt fixtures requests-mock wsgi-intercept 'SQLAlchemy<2.1'
# The harness looks for api-paste.ini where a source tree has it.
ln -sfn "$venv/etc" "$("$venv/bin/python" -c 'import site; print(site.getsitepackages()[0])')/etc"
cp "$0" "$venv/installed-by"
