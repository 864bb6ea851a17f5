#!/bin/bash
# with-podman.sh CMD...: run CMD beside podman's Docker API. For private namespaces only.
set -euo pipefail
[ $$ = 1 ] || { echo "this must be the first process of new namespaces" >&2; exit 2; }

# runc goes by the mount table, which still lists the host's hierarchies beneath the private ones.
controllers=$(find /sys/fs/cgroup -mindepth 1 -maxdepth 1 -type d -printf '%f\n' | sed 's/.*,//')
while mountpoint -q /sys/fs/cgroup; do umount --lazy /sys/fs/cgroup; done
mount -t tmpfs tmpfs /sys/fs/cgroup
for name in $controllers; do
  mkdir "/sys/fs/cgroup/$name"
  mount -t cgroup -o "$(cut -d: -f2 /proc/self/cgroup | grep -w "$name")" cgroup "/sys/fs/cgroup/$name"
done

mkdir -p /var/lib/cni
for folder in /run /var/lib/cni /dev/shm; do mount -t tmpfs tmpfs $folder; done
ip link set lo up

podman system service --time=0 unix:///run/podman.sock 2>/run/podman.log &
for _ in $(seq 100); do [ -S /run/podman.sock ] || sleep 0.1; done
# CI=true makes a skipped test fail.
export DOCKER_HOST=unix:///run/podman.sock TESTCONTAINERS_RYUK_DISABLED=true CI=true

status=0
"$@" || status=$?
podman rm --all --force --time 0 >/dev/null
podman volume prune --force >/dev/null
exit $status
