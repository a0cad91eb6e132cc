#!/bin/sh
# Runs after an install or an upgrade. It starts no node: only the operator knows which cluster that is to join.
set -e

groupadd --system --force caravan
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	# A new release may refuse a config that the old one ran on. A restart would then take the node out of its cluster.
	if systemctl is-active --quiet caravan.service && [ -e /etc/caravan/agent.hcl ] && ! /usr/bin/agent config validate >/dev/null; then
		echo "The old agent goes on, since the new one refuses the config, and would not start after a reboot." >&2
		echo "Mend the config, and then run:  sudo systemctl restart caravan" >&2
		exit 1
	fi
	# Tasks go on, and the new agent adopts them.
	systemctl try-restart caravan.service || echo "The new agent does not start. See: systemctl status caravan" >&2
fi
if [ -e /usr/local/bin/agent ]; then
	echo "/usr/local/bin/agent hides this package's binary. To move over:  sudo /usr/bin/agent install"
elif ! systemctl is-enabled --quiet caravan.service 2>/dev/null; then
	echo "To found a cluster:  sudo agent install"
	echo "To join one:         sudo agent install -join ADDRESS"
fi
