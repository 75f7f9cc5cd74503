# In place of environment-cuda.yml, for NVIDIA drivers before version 580 and for the V100.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.10.0=cuda129_mkl*
  - cuda-version=12.9
  - nccl=2.29
  - fmt=12.1  # as in environment.yml
  - cuda-nvcc-impl
  # libtorch's CMake files look for these.
  - cuda-libraries-dev
  - cuda-nvtx-dev
