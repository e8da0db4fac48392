# The tests that need a downloadable dataset are skipped here: .ci/run has them, given local copies.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: |
            3.15
            3.14
      - run: chromium --version  # without it, the browser tests would be skipped
      - run: .ci/run
