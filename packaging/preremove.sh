#!/bin/sh
# Takes the node out of its cluster while there is still a binary to do it. The data stays.
set -e

# For a removal, as opposed to an upgrade, dpkg passes "remove" and rpm 0.
case $1 in
remove | 0) ;;
*) exit 0 ;;
esac

# A unit in /etc is not this package's.
if [ -d /run/systemd/system ] && [ ! -e /etc/systemd/system/caravan.service ]; then
	/usr/bin/agent uninstall -leave-data || /usr/bin/agent uninstall -force
fi
