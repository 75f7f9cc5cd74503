# The variant of recipe.yaml that is built unless another is named: cpu, cuda12 or cuda13.
flavour:
  - cpu
