# From the root of a clone: micromamba create -f environment.yml (or conda env create).
name: fairlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - -r requirements.txt
      - -e .
