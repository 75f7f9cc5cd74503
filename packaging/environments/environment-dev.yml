# References, peers and linters. Tests and benchmarks use them; the product does not.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - transformers=5.17
  - accelerate=1  # with the next five, for `transformers serve`
  - fastapi=0
  - uvicorn=0
  - openai=2
  - rich=15
  - requests=2
  - tokenizers=0.23
  - jinja2=3.1
  - scipy=1.18
  - statsmodels=0.15
  - h5py=3.16
  - xarray=2026.9
  - h5netcdf=1.8
  - psutil=7
  - pytest=9.1
  - ruff=0.16
  - mypy=1.20
  - shellcheck=0.11
  - clang-format=22.1
  - clang-tools=22.1
  - clang=22.1
  - rattler-build=0.63
