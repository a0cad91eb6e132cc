#!/bin/sh
# Runs after an install or an upgrade. It starts no node: only the operator knows which cluster that is to join.
set -e

groupadd --system --force caravan
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	# Tasks go on, and the new agent adopts them.
	systemctl try-restart caravan.service || echo "The new agent does not start. See: systemctl status caravan" >&2
fi
if [ -e /usr/local/bin/agent ]; then
	echo "/usr/local/bin/agent hides this package's binary. To move over:  sudo /usr/bin/agent install"
elif ! systemctl is-enabled --quiet caravan.service 2>/dev/null; then
	echo "To found a cluster:  sudo agent install"
	echo "To join one:         sudo agent install -join ADDRESS"
fi
