# AutoAWQ and AutoGPTQ, whose own code packs and unpacks the tests' checkpoints. conda-forge does not have them, so
# they come from their makers' Python packages. `./run` installs those without the packages that they depend on.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11  # the last for which AutoGPTQ has a wheel
  - pip
  - pip:
      - autoawq==0.2.7.post3
      - auto-gptq==0.7.1
