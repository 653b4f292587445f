name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tox:
    name: ${{ matrix.environment }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        environment: [tests, lint, regression, cluster, faults, mutation, install, slow, browser]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - if: matrix.environment == 'tests'
        run: sudo apt-get update -qq && sudo apt-get install -qq --no-install-recommends texlive-latex-recommended
      - run: pip install tox
      - run: tox -e ${{ matrix.environment }}
