#!/usr/bin/env bash
# What the wheels and the checkout of the tests need in a bare Ubuntu image.
set -euo pipefail
apt-get update -qq
apt-get install -y -qq --no-install-recommends ca-certificates git libatomic1 libnuma1
