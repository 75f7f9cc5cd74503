#!/usr/bin/env bash
# Unpacks the bundle and runs its acceptance test on the CPU, at a small size, with the conda environments and the
# checkout hidden. That shows that the archive is whole. It shows nothing about a GPU.
# Usage: rehearse.sh ARCHIVE PYTHON_PREFIX [ARGUMENT OF accept]... `./run bundle --rehearse` calls it.
set -euo pipefail
archive=${1:?name the archive}
python=${2:?name the prefix of a Python with the wheel}
shift 2

if [[ -z ${PATCHSWEEP_IS_ALONE:-} ]]; then
  # Mounts made in a namespace of our own are gone when it ends.
  PATCHSWEEP_IS_ALONE=1 exec unshare --mount --map-root-user "$0" "$archive" "$python" "$@"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tar --extract --directory "$scratch" --file "$archive"
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cd "$scratch"
for folder in "$(dirname "$python")"/*/ "$checkout"; do
  [[ $folder -ef $python ]] || mount --types tmpfs hidden "$folder"
done
env --ignore-environment HOME="$scratch" PATH="$python/bin:/usr/bin:/bin" patchsweep-gpu/accept --device cpu --small "$@"
