# conda provides Python; the libraries come from pyproject.toml, so there is one list of them.
name: minicontrolar
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -e .[dev]
