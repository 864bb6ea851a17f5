#!/bin/bash
# private-cgroups.sh CONTROLLER=DIR:... CMD...: run CMD in cgroup and mount namespaces of its own.
set -euo pipefail
if [ "$1" != --inside ]; then
  IFS=: read -ra pairs <<<"$1"
  for pair in "${pairs[@]}"; do echo $$ >"${pair#*=}/cgroup.procs"; done
  exec unshare --cgroup --mount bash "$0" --inside "$@"
fi
IFS=: read -ra pairs <<<"$2"
# Mounted anew, each hierarchy shows only what is beneath this process's cgroup.
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
for pair in "${pairs[@]}"; do
  controller=${pair%%=*} name=${pair%%=*}
  # As on most systems, which HTCondor counts on.
  [ "$controller" != cpuacct ] || { name=cpu,cpuacct; ln -s $name /sys/fs/cgroup/cpuacct; }
  mkdir "/sys/fs/cgroup/$name"
  options=$(awk -F: -v c="$controller" '$2 ~ "(^|,)"c"(,|$)" {print $2}' /proc/self/cgroup)
  mount -t cgroup -o "$options" cgroup "/sys/fs/cgroup/$name"
done
exec "${@:3}"
