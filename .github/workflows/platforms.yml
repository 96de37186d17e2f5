name: platforms

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Test everything
        if: runner.os == 'Linux'
        run: cargo test --locked
      # The other tests use GNU's tools, or /proc.
      - name: Test the library and the commit
        if: runner.os != 'Linux'
        run: |
          cargo test --locked --package partwise --package partwise-platform
          cargo test --locked --package partwise-cli --test faults -- a_split_on_ a_mount_point
      - name: Run jobs as a user does
        run: |
          cargo build --locked
          python scripts/platforms/test_jobs.py target/debug/partwise${{ runner.os == 'Windows' && '.exe' || '' }}
      - name: Install the Python package
        run: |
          python -m pip install .
          python -c 'import partwise'
        env:
          MATURIN_PEP517_ARGS: --profile dev

  release:
    needs: test
    if: github.event_name != 'pull_request'
    strategy:
      matrix:
        include:
          - system: ubuntu-24.04
            targets: x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu x86_64-pc-windows-gnu
          - system: macos-15
            targets: aarch64-apple-darwin x86_64-apple-darwin
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: rustup target add ${{ matrix.targets }}
      - run: scripts/release
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ runner.os }}
          path: target/dist
