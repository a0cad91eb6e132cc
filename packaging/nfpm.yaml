# packaging/build gathers these files in one folder, and runs nfpm there.
name: caravan
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The Caravan project
description: |-
  Runs Nomad job files on a cluster that has no servers
  Every machine runs the same agent. After installing, run `agent install`.
umask: 0o022

contents:
  - { src: agent, dst: /usr/bin/agent, file_info: { mode: 0755 } }
  - { src: caravan.service, dst: /usr/lib/systemd/system/caravan.service }
  # `agent install` writes the real one, so an upgrade never asks about it.
  - { src: agent.hcl, dst: /usr/share/caravan/agent.hcl }
  - { src: docs/*.md, dst: /usr/share/doc/caravan/ }
  - { src: completion.bash, dst: /usr/share/bash-completion/completions/agent }
  - { src: completion.fish, dst: /usr/share/fish/vendor_completions.d/agent.fish }
  - { src: completion.zsh, dst: /usr/share/zsh/vendor-completions/_agent, packager: deb }
  - { src: completion.zsh, dst: /usr/share/zsh/site-functions/_agent, packager: rpm }

# For groupadd, and for the time zones of periodic jobs.
overrides:
  deb: { depends: [passwd, tzdata] }
  rpm: { depends: [/usr/sbin/groupadd, tzdata] }

scripts:
  postinstall: postinstall.sh
  preremove: preremove.sh
  postremove: postremove.sh
