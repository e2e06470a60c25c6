#!/bin/bash
# Boots ROOT with systemd as process 1, follows docs/fleet.md, and prints what the guest reports.
set -euo pipefail
root=$1 kernel=$2 work=$3

mkdir -p "$work/extra/etc/systemd/system"
cat >"$work/extra/check" <<'END'
exec >/dev/ttyS1 2>&1
cp /usr/share/doc/bpfsh/examples/fleet/bpfsh-metrics.service /etc/systemd/system/
systemctl enable --now bpfsh-metrics
curl --silent --show-error --retry 100 --retry-delay 1 --retry-connrefused http://127.0.0.1:9435/metrics
grep -E '^(Uid|CapEff)' "/proc/$(systemctl show --value -p MainPID bpfsh-metrics)/status"
systemctl stop bpfsh-metrics
systemctl show -p Result -p NRestarts bpfsh-metrics
journalctl --no-pager -o cat -u bpfsh-metrics
END
cat >"$work/extra/etc/systemd/system/check.service" <<'END'
[Unit]
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
ExecStart=/bin/sh /check
END
for folder in "$root" "$work/extra"; do
	(cd "$folder" && find . -path ./usr/share/locale -prune -o -path ./var/lib/apt -prune -o -print | cpio --quiet -o -H newc)
done >"$work/root.cpio"

timeout 10m qemu-system-x86_64 -nodefaults -no-reboot -display none -nic none -accel tcg,thread=single -m 1500 \
	-kernel "$kernel" -initrd "$work/root.cpio" -serial "file:$work/console" -serial stdio \
	-append "console=ttyS0 panic=-1 mitigations=off rdinit=/lib/systemd/systemd systemd.unit=check.service" </dev/null | tr -d '\r'
tail -n 20 "$work/console" >&2
