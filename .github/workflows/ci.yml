name: CI

on:
  push:
    branches: [main]
  pull_request:

jobs:
  ci:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0  # a shallow clone cannot be installed from by its git URL
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: .ci/run
        env:
          CESME_DATA_DIR: ${{ runner.temp }}/datasets
