# What patchsweep is built with and runs on, but for libtorch. That has an environment for each kind of device, so
# that a program can never find the other kind's libraries. `./run` installs them.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config=0.29
  - openmpi=5.0.11
  - hdf5=2.2=nompi*
  - highfive=3.3
  - spdlog=1.17
  - fmt=12.1
  - cli11=2.7
  - tomlplusplus=3.3
  - nlohmann_json=3.12
  - cereal=1.3
  - pcre2=10.47
  - libutf8proc=2.11
  - cpr=1.14
  - zlib=1.3
  - icu=78
  - libzip=1.12
  - pugixml=1.15
  - xxhash=0.8
  - openssl=3.6
  - inja=3.5
  - libboost-headers=1.91
  - gtest=1.17
  - gmock=1.17
  - libhwy=1.4
  - rapidcheck=2023.4
