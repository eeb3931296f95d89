#!/bin/sh
# Builds the image, runs a looping agent through compose.yaml, and replaces the container to see what it kept.
set -eu
cd "$(dirname "$0")/../.."

compose() { docker compose --project-name loopbreak-test -f compose.yaml -f tests/image/compose.yaml "$@"; }
agent() { compose exec -T loopbreak python - "$1" <tests/image/agent.py; }
trap 'compose logs; compose down --volumes' EXIT

compose build loopbreak
compose up --wait
curl --fail --silent --show-error http://127.0.0.1:8484/_loopbreak/health
agent loop
compose up --wait --force-recreate --no-deps loopbreak
agent kept
compose exec -T loopbreak loopbreak check
