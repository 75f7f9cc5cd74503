# What a CUDA build takes in place of environment-cpu.yml's. It needs an NVIDIA driver of version 580 or later.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.10.0=cuda130_mkl*
  - cuda-version=13.0
  - nccl=2.29
  - fmt=12.1  # as in environment.yml
  - cuda-nvcc-impl
  # libtorch's CMake files look for these.
  - cuda-libraries-dev
  - cuda-nvtx-dev
