#!/usr/bin/env bash
# Measure the phone error rates of the GMM and the hybrid on held-out speakers. The reference is the GMM's alignment.
# Usage: decode.sh DATA GMM HYBRID OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

parse_options "$@"
declare data gmm hybrid out
expect_arguments data gmm hybrid out

rate=$(pyparaling decode "$gmm" "$data" "$gmm" "$out/gmm")
echo "GMM: $rate"
rate=$(pyparaling decode "$hybrid" "$data" "$gmm" "$out/hybrid")
echo "hybrid: $rate"
