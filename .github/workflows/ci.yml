name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install Rust, and let bubblewrap make namespaces
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  package:
    if: github.ref_type == 'tag'
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # On Debian 12, so that the package asks for no newer C library than that has.
      - name: Build the package
        run: docker build --file deploy/docker/Dockerfile --target package --output dist .
      - name: Install it, and run the demo
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo apt-get update
          sudo apt-get install --yes ./dist/*.deb
          test "$(tomte --version)" = "tomte ${GITHUB_REF_NAME#v}"
          scripts/try_install.sh package dist/*.deb
      - name: Build the image, and run the demo in it
        run: |
          docker build --file deploy/docker/Dockerfile --tag tomte .
          docker run --rm --cap-drop ALL --security-opt no-new-privileges tomte demo --exit
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/*.deb

  release:
    needs: [checks, package]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.deb > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*.deb SHA256SUMS
