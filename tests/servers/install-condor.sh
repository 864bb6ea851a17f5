#!/bin/bash
# Unpacks HTCondor and its libraries from a Debian SUITE into DIR. Installs nothing; needs no root.
set -euo pipefail
root=$1 suite=$2 apt_dir=$1/apt
mkdir -p "$apt_dir"/{lists/partial,cache/archives/partial}
: >"$apt_dir/status"
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | sed -n '\|/debian/$|{p;q}')
[ -n "$mirror" ] && [ -e $keyring ] || { echo "this needs a Debian system" >&2; exit 1; }
echo "deb [signed-by=$keyring] $mirror $suite main" >"$apt_dir/sources.list"
apt=(apt-get -qq -o Dir::Etc::sourcelist="$apt_dir/sources.list" -o Dir::Etc::sourceparts=-
     -o Dir::State::lists="$apt_dir/lists" -o Dir::State::status="$apt_dir/status"
     -o Dir::Cache="$apt_dir/cache")
"${apt[@]}" update
"${apt[@]}" install -y --download-only --no-install-recommends condor patchelf
for deb in "$apt_dir"/cache/archives/*.deb; do dpkg-deb -x "$deb" "$root"; done
rm -rf "$apt_dir"

# The programs need the suite's glibc: point them at the unpacked loader and libraries.
libs=$root/usr/lib/$(uname -m)-linux-gnu
loader=$(echo "$libs"/ld-linux-*.so.?)
rpath=$libs:$root/usr/lib:$root/usr/lib/condor:$libs/condor
patch() { "$loader" --library-path "$libs" "$root/usr/bin/patchelf" --force-rpath --set-rpath "$rpath" "$@"; }
find "$root"/usr/{bin,sbin,libexec} -type f -name 'condor_*' | while read -r file; do
  [ "$(head -c4 "$file" | tr -d '\0')" != $'\x7fELF' ] || patch --set-interpreter "$loader" "$file"
done
find "$root/usr/lib" -type f \( -name 'libcondor_utils*.so*' -o -name 'libclassad*.so*' \) |
  while read -r file; do patch "$file"; done
# Keep the suite's perl and python off the pool's PATH.
find "$root/usr/bin" "$root/usr/sbin" -mindepth 1 ! -name 'condor_*' -delete
