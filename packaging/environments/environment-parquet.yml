# Arrow, for the program that reads Parquet. It stands apart, since it needs other versions of several libraries than
# HDF5 and libtorch do.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libparquet=25.0
