#!/bin/bash
# Copies a minimal Debian to ROOT and installs the .deb there, and then what the other scripts need.
set -euo pipefail
base=$1 deb=$2 root=$3

cp -a "$base" "$root"
cp "$deb" "$root/bpfsh.deb"
chroot "$root" dpkg --install /bpfsh.deb >&2
chroot "$root" dpkg --verify bpfsh
chroot "$root" bpfsh -e 'print("installed")'

printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d" # so that no service starts
mkdir "$root/debs"
(cd "$root/debs" && apt-get -qq -o Dir::State::status="$root/var/lib/dpkg/status" -o APT::Sandbox::User=root \
	install --download-only --no-install-recommends -y -o Dir::Cache::Archives="$PWD" systemd curl sudo openssh-server) >&2
DEBIAN_FRONTEND=noninteractive chroot "$root" sh -c 'apt-get -qq install -y --no-install-recommends /debs/*.deb' >&2
rm -r "$root/debs" "$root/bpfsh.deb" "$root"/var/cache/apt/archives/*.deb
