#!/bin/bash
# Runs a command with a way into ROOT through sudo and another through ssh, in $BPFSH_COMMANDS.
# Start it in mount and network namespaces of its own, so that the server is on nobody else's loopback.
set -euo pipefail
root=$1 work=$2
shift 2

ip link set lo up
for folder in proc sys dev; do mount --rbind "/$folder" "$root/$folder"; done
mount -t tmpfs run "$root/run"
mkdir "$root/run/sshd"
echo "127.0.0.1 localhost $(hostname)" >"$root/etc/hosts"

chroot "$root" useradd --create-home --password '*' tracer
echo 'tracer ALL=(root) NOPASSWD: /usr/bin/bpfsh' >"$root/etc/sudoers.d/tracer"
ssh-keygen -q -t ed25519 -N '' -f "$work/key"
install -D -m 644 "$work/key.pub" "$root/home/tracer/.ssh/authorized_keys"
echo "127.0.0.1 $(cat "$root/etc/ssh/ssh_host_ed25519_key.pub")" >"$work/known_hosts"

chroot "$root" /usr/sbin/sshd -o ListenAddress=127.0.0.1
# It is listening by the time that it forks, and writes its id just after.
trap 'kill "$(cat "$root/run/sshd.pid")"' EXIT

BPFSH_COMMANDS="$(command -v chroot) --userspec=tracer:tracer $root sudo -n bpfsh
ssh -F none -i $work/key -o UserKnownHostsFile=$work/known_hosts -o BatchMode=yes tracer@127.0.0.1 sudo -n bpfsh" "$@"
