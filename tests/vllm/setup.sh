#!/bin/sh
# Installs vLLM's API server without what only a GPU needs, and fetches a tokenizer. Needs Python 3.11 and 4 GB or more.
set -eu
venv=$1

"${PYTHON:-python3}" -m venv "$venv"
install() { "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check "$@"; }
install torch==2.13.0
install --no-deps vllm==0.35.0
# vLLM lists its common requirements first, and from numba on those for the GPU. pip's list of conflicts is harmless.
sed -n '/extra ==/d; /^Requires-Dist: numba/q; s/^Requires-Dist: //p' \
    "$venv"/lib/python*/site-packages/vllm-*.dist-info/METADATA >"$venv/common.txt"
install torch==2.13.0 uvloop -r "$venv/common.txt"
"$venv/bin/hf" download --quiet HuggingFaceTB/SmolLM3-3B config.json generation_config.json tokenizer.json tokenizer_config.json
touch "$venv/.ready"
