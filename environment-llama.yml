# llama.cpp, a peer of `./run bench`. It is built with another MKL than PyTorch, so it has its own environment.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=9222=cpu_mkl*
