# Builds and tries every package. For a tag it then drafts a GitHub release; it sends nothing to a registry.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0
  AWS_LC_SYS_PREBUILT_NASM: 1

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: linux-x64, runner: ubuntu-24.04 }
          - { system: linux-arm64, runner: ubuntu-24.04-arm }
          - { system: darwin-x64, runner: macos-15-intel }
          - { system: darwin-arm64, runner: macos-15 }
          - { system: win32-x64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    env:
      SYSTEM: ${{ matrix.system }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --locked --package settee-storage --package settee-query
      - run: python packaging/licences.py
      # The one build of the command. On Linux it is made against glibc 2.28, so that it runs on older systems.
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist --target-dir target/wheel
          manylinux: 2_28
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl --requirement tests/packages/python/requirements.txt
          python -m pytest tests/packages/python/test_fixture.py
          settee ingest examples/readings.csv --data "$RUNNER_TEMP/store"
          settee read --data "$RUNNER_TEMP/store" | python tests/packages/has_readings.py examples/readings.csv
      - name: Archive the command
        run: |
          mkdir "settee-$SYSTEM"
          cp "$(python -c 'import settee; print(settee.binary())')" README.md LICENSE-* "settee-$SYSTEM"
          tar -czf "dist/settee-$SYSTEM.tar.gz" "settee-$SYSTEM"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: dist
          if-no-files-found: error

  npm-and-crates:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/download-artifact@v5
        with:
          path: ${{ runner.temp }}/built
          merge-multiple: true
      - name: Pack the npm package, with the command for every system
        run: |
          binaries=()
          for archive in "$RUNNER_TEMP"/built/settee-*.tar.gz; do
            tar -xzf "$archive" -C "$RUNNER_TEMP/built"
            folder=${archive%.tar.gz}
            binaries+=("${folder##*/settee-}=$(echo "$folder"/settee*)")
          done
          cp "$folder/LICENSE-THIRD-PARTY" .
          (cd packaging/npm && npm install --no-package-lock)
          node packaging/npm/pack.js dist "${binaries[@]}"
      - name: Try it
        run: |
          cp -r tests/packages/node examples/readings.csv "$RUNNER_TEMP"
          cd "$RUNNER_TEMP/node"
          npm install "$GITHUB_WORKSPACE"/dist/*.tgz
          node --test
      - name: Package the crates
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo package --workspace --locked
          cp target/package/*.crate dist
      - uses: actions/upload-artifact@v4
        with:
          name: npm-and-crates
          path: dist
          if-no-files-found: error

  image:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build --tag settee .
      - name: Try the image
        run: |
          status=0
          timeout 60 docker run --rm settee || status=$?
          [ "$status" = 2 ]
          CB_PASSWORD=$(openssl rand -hex 16) docker run --detach --name settee --env CB_PASSWORD --health-interval 1s settee
          timeout 60 sh -c 'until docker ps --quiet --filter name=settee --filter health=healthy | grep -q .; do sleep 1; done'
          docker exec --interactive settee settee ingest < examples/readings.csv
          docker exec settee settee read | python3 tests/packages/has_readings.py examples/readings.csv
          docker stop settee
          [ "$(docker wait settee)" = 0 ]

  draft:
    if: github.ref_type == 'tag'
    needs: [npm-and-crates, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Check that the tag is the packages' version
        run: ls "settee-${GITHUB_REF_NAME#v}".{crate,tgz}
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- * > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "Settee ${GITHUB_REF_NAME#v}" --notes "See CHANGELOG.md." -- *
