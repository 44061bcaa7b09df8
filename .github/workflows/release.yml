name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup target add aarch64-unknown-linux-gnu
      - run: crates/sbx-cli/packaging/build
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist

  try:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: cp dist/sbx-*-"$(uname -m)"-linux.tar.gz "$RUNNER_TEMP/sbx.tar.gz"
      - uses: ./.github/actions/sbx
        with:
          archive: ${{ runner.temp }}/sbx.tar.gz
          run: git status
      - run: sbx verify -p ci --backend namespaces

  # A maintainer publishes the draft. Nothing goes to PyPI or npm.
  draft:
    if: github.ref_type == 'tag'
    needs: try
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: gh release create --draft --verify-tag --repo "$GITHUB_REPOSITORY" "$GITHUB_REF_NAME" dist/*
        env:
          GH_TOKEN: ${{ github.token }}
