#!/usr/bin/env bash
# Builds the device check from a CUDA wheel of PyTorch alone, with no CMake, MPI or CUDA toolkit.
# Usage: tests/device/build_with_wheel.sh FOLDER, with the wheel's Python as python3. The program is FOLDER/device-check.
set -euo pipefail
out=$(realpath --canonicalize-missing "${1:?name a folder for the program}")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
mkdir -p "$out"

torch=$(python3 -c 'import importlib.util; print(importlib.util.find_spec("torch").submodule_search_locations[0])')
packages=$(dirname "$torch")
flags=(-std=c++20 -O1 -pthread -DFMT_HEADER_ONLY -I. -isystem "$torch/include" -isystem "$torch/include/torch/csrc/api/include")
# The runtime's wheel lacks some of its own headers, which Triton's has.
for folder in "$packages"/nvidia/*/include "$packages"/triton/backends/nvidia/include; do flags+=(-isystem "$folder"); done
libraries=("$torch"/lib/lib{torch_cuda,torch_cpu,c10,c10_cuda}.so "$packages"/nvidia/*/lib/lib{nccl,cudart}.so.*)
for library in "${libraries[@]}"; do libraries+=("-Wl,-rpath,$(dirname "$library")"); done

for source in tests/device/{.,wheel}/*.cpp src/{engine,engine/tasks,engine/cuda,model}/*.cpp src/arch/{memory,shard,weight_layout}.cpp \
  src/base/random.cpp cluster/group.cpp cluster/cuda/*.cpp; do
  [[ $source == */loading.cpp ]] || printf '%s\0' "$source" -o "$out/$(basename "$source").o"
done | xargs -0 -n 3 -P "$(nproc)" "${CXX:-g++}" "${flags[@]}" -c
# Nothing names libtorch_cuda: it registers its kernels when it is loaded.
"${CXX:-g++}" -pthread "$out"/*.o -Wl,--no-as-needed "${libraries[@]}" -o "$out/device-check"
