# The peers that `./run bench` and `./run accept` measure. The product does not use them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10.0  # for CUDA where there is a GPU, and otherwise with MKL
  - transformers=5.17
  - accelerate=1
  - psutil=7
  - h5py=3.16
  - pytest=9.1
  - gguf=0.17
  - pip
  - pip:
      - nnsight==0.8.1
