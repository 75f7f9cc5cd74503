# The conda package, for CPUs. `./run package` builds it.
package:
  name: patchsweep
  version: 0.2.0

source:
  path: ..

build:
  script:
    - cmake $CMAKE_ARGS -S . -B build -G Ninja -DBUILD_TESTING=OFF -DCMAKE_INSTALL_PREFIX="$PREFIX"
    - cmake --build build --parallel "$CPU_COUNT"
    - cmake --install build

# The versions are those of the environments, but for HDF5 and Arrow, which here must agree with libtorch on the
# libraries that they share. Each library brings its own run requirement.
requirements:
  build:
    - gxx_linux-64 14.4.*
    - sysroot_linux-64 2.28.*
    - cmake 4.4.*
    - ninja
    - pkg-config
  host:
    - libtorch 2.10.* cpu_mkl*
    - openmpi 5.0.*
    - hdf5 2.1.* nompi*
    - highfive 3.3.*
    - spdlog 1.17.*
    - fmt 12.1.*
    - cli11 2.7.*
    - tomlplusplus 3.3.*
    - nlohmann_json 3.12.*
    - cereal 1.3.*
    - pcre2 10.47.*
    - libutf8proc 2.11.*
    - cpr 1.14.*
    - libcurl
    - zlib 1.3.*
    - icu 78.*
    - libzip 1.12.*
    - pugixml 1.15.*
    - libparquet 24.*
    - xxhash 0.8.*
    - openssl 3.6.*
    - inja 3.5.*
    - libboost-headers 1.91.*
    - libhwy 1.4.*
  run:
    - libtorch * cpu_*

tests:
  - script:
      - patchsweep doctor
      - patchsweep run gender-patch --small --out run
      - patchsweep-analyze report run

about:
  summary: Finds, explains and removes demographic bias in clinical language models
  license_file: LICENSE
