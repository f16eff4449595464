name: Checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    container:
      image: debian:12 # .ci/run installs what it needs, as root
      options: --init --shm-size 4g # a DataLoader's batches travel through shared memory
    env:
      PIP_NO_CACHE_DIR: "1" # torch is large
    steps:
      - uses: actions/checkout@v6
      - run: .ci/run
