name: Oldest and newest dependencies

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        target: [test-oldest, test-newest]
    runs-on: ubuntu-24.04
    env:
      PIP_NO_CACHE_DIR: "1" # torch is large
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: make ${{ matrix.target }}
