#!/usr/bin/env bash
# Packs a build against PyTorch's wheel for a machine that has that wheel and nothing else of ours.
# Usage: pack.sh BUILD MPI_PREFIX. `./run bundle` calls it. The archive is BUILD/patchsweep-gpu.tar.xz.
set -euo pipefail
build=${1:?name the build folder}
mpi=${2:?name the prefix of Open MPI}
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
bundle=$build/patchsweep-gpu

rm -rf "$bundle"
mkdir -p "$bundle"/{bin,lib,etc,share/patchsweep,tests}
programs=("$build"/bin/patchsweep{,-analyze} "$mpi"/bin/{mpirun,prte,prted,prterun})
cp -L "${programs[@]}" "$bundle/bin"
cp -r "$mpi"/share/{openmpi,pmix,prte} "$bundle/share"
cp "$mpi"/etc/{openmpi,pmix,prte}-mca-params.conf "$bundle/etc"
cp -r "$root/jobs/studies" "$bundle/share/patchsweep"
cp -r "$root"/tests/{*.py,acceptance,end_to_end,reference} "$bundle/tests"
cp "$root"/{LICENSE,pyproject.toml} "$root"/packaging/bundle/{accept,inside} "$bundle"
find "$bundle" -name __pycache__ -prune -exec rm -r {} +

# The machine brings PyTorch, CUDA, NCCL and the C library. All that comes from the build's own environment travels.
ldd "${programs[@]}" | awk -v prefix="$mpi/" '$2 == "=>" && index($3, prefix) == 1 && !seen[$1]++ { print $3 }' |
  xargs cp -L -t "$bundle/lib"
"$mpi"/bin/x86_64-conda-linux-gnu-strip --strip-unneeded "$bundle"/bin/patchsweep* "$bundle"/lib/lib{stdc++,gcc_s}.so*

# `inside` makes "wheel" a link to the folder of the machine's Python packages.
search_path=\$ORIGIN/../lib
for folder in torch nvidia/cu13 nvidia/nccl; do search_path+=:\$ORIGIN/../wheel/$folder/lib; done
for program in "$bundle"/bin/*; do patchelf --force-rpath --set-rpath "$search_path" "$program"; done

tar --create --directory "$build" --use-compress-program 'xz -3 --threads=0' --file "$bundle.tar.xz" patchsweep-gpu
echo "$bundle.tar.xz is $(du --block-size=1M "$bundle.tar.xz" | cut -f1) MiB"
