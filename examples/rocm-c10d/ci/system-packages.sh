#!/usr/bin/env bash
# What the wheels need beyond the image.
set -euo pipefail
apt-get update -qq
apt-get install -y -qq --no-install-recommends libatomic1 libnuma1
