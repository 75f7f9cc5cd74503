# libtorch for a build without CUDA.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.10.0=cpu_mkl*
  - fmt=12.1  # as in environment.yml
