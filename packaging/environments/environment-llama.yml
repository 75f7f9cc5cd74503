# llama.cpp, a peer of `./run bench` and a real server for the tests. It is built with another MKL than PyTorch, so it
# has its own environment.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=9222  # for CUDA where there is a GPU, and otherwise with MKL
