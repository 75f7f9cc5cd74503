# The Python packages that a bare GPU machine is assumed to have. `./run bundle` builds against this PyTorch wheel,
# and rehearses with this Python.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - patchelf=0.19
  - pip
  - pip:
      - torch==2.11.0
      - transformers==5.17.0
      - h5py
      - psutil
      - pytest
      - scipy
