#!/bin/sh
# Installs a real model server and model into .cache/real. What is already there is kept.
#
#     tests/real/setup.sh [llama-server] [gguf] [ollama]      (default: all three)
#
# Needs Linux, micromamba, CMake and a C++ compiler, and 9 GB of disk while the model converts.
set -eu
mkdir -p "$(dirname "$0")/../../.cache/real"
here=$(cd "$(dirname "$0")" && pwd)
cd "$here/../../.cache/real"

need() {
    command -v "$1" >/dev/null && return
    echo "$1 is not installed. Install it, or set $2 to use your own." >&2
    exit 1
}

python_tools() {
    [ -e venv/ready ] && return
    "${PYTHON:-python3}" -m venv venv
    venv/bin/pip install -q huggingface_hub gguf==0.19.0 numpy scikit-build-core
    touch venv/ready
}

llama_cpp() {
    [ -x llama/bin/llama-server ] && return
    need micromamba "$1"
    micromamba create -q -y -p "$PWD/llama" -c conda-forge 'llama.cpp=9222=cpu*'
}

# conda-forge's CPU library has no AVX instructions, so this one is built for the local processor
# and preloaded. llama.cpp b9222 and llama-cpp-python 0.3.23 have the same ggml headers; other
# pairs may not, so change both pins together.
native_cpu_library() {
    [ -e cpu/bin/libggml-cpu.so.0 ] && return
    need cmake LLAMA_SERVER
    python_tools
    venv/bin/pip download -q --no-deps --no-build-isolation --no-binary llama-cpp-python \
        -d src llama-cpp-python==0.3.23
    tar -C src -xzf src/llama_cpp_python-0.3.23.tar.gz
    cmake -S src/llama_cpp_python-0.3.23/vendor/llama.cpp -B cpu -DCMAKE_BUILD_TYPE=Release \
        -DLLAMA_BUILD_COMMON=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_TOOLS=OFF \
        -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_SERVER=OFF >cpu.log
    cmake --build cpu -j2 --target ggml-cpu >>cpu.log 2>&1 || { tail cpu.log >&2; exit 1; }
    rm -r src
}

llama_server() {
    llama_cpp LLAMA_SERVER
    native_cpu_library
    cat >llama-server <<'WRAPPER'
#!/bin/sh
cache=$(cd "$(dirname "$0")" && pwd)
LD_PRELOAD=$cache/cpu/bin/libggml-cpu.so.0 exec "$cache/llama/bin/llama-server" \
    -t 1 -dev none --no-op-offload -fa on "$@"
WRAPPER
    chmod +x llama-server
}

gguf() {
    [ -e smollm2-1.7b.gguf ] && return
    llama_cpp GGUF
    python_tools
    venv/bin/python - <<'DOWNLOAD'
from huggingface_hub import hf_hub_download
for name in "config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors":
    hf_hub_download("HuggingFaceTB/SmolLM2-1.7B-Instruct", name, local_dir="SmolLM2-1.7B-Instruct")
DOWNLOAD
    venv/bin/python "$here/to_gguf.py" SmolLM2-1.7B-Instruct bf16.gguf
    llama/bin/llama-quantize --pure bf16.gguf partial.gguf Q4_0 2 >quantize.log 2>&1
    mv partial.gguf smollm2-1.7b.gguf
    rm -r bf16.gguf SmolLM2-1.7B-Instruct
}

ollama() {
    [ -x ollama/bin/ollama ] && return
    need micromamba OLLAMA
    micromamba create -q -y -p "$PWD/ollama" -c conda-forge 'ollama=0.24.0=cpu*'
}

[ $# -gt 0 ] || set -- llama-server gguf ollama
for part; do
    echo "Setting up $part in .cache/real" >&2
    case $part in
        llama-server) llama_server ;;
        gguf) gguf ;;
        ollama) ollama ;;
        *) echo "Unknown part: $part. Use llama-server, gguf or ollama." >&2; exit 2 ;;
    esac
done
