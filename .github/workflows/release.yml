name: Release

on:
  release:
    types: [released]

permissions: {}

concurrency:
  group: release
  cancel-in-progress: false

jobs:
  major-tag:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: write # the major tag
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1 # zizmor: ignore[artipacked] the next step pushes, and nothing is uploaded
        with:
          fetch-depth: 0
          persist-credentials: true
      - name: Move the major tag to this release
        env:
          TAG: ${{ github.event.release.tag_name }}
        run: |
          version=$(sed -n 's/^__version__ = "\(.*\)"$/\1/p' scripts/collective_ci/__init__.py)
          if [[ $TAG != "v$version" ]]; then
            echo "::error::The release is $TAG and the package says $version. Make them agree, and release again."
            exit 1
          fi
          major=${TAG%%.*}
          newest=$(git tag --list --sort=version:refname | grep -E "^$major\.[0-9]+\.[0-9]+$" | tail -n 1)
          if [[ $TAG != "$newest" ]]; then
            echo "::notice::$major stays where it is: $newest is newer than $TAG."
            exit 0
          fi
          git push --force origin "refs/tags/$TAG^{commit}:refs/tags/$major"
