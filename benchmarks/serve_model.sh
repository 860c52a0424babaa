#!/usr/bin/env bash
# Serves small local models at an OpenAI-compatible endpoint on loopback, with one thread.
#
#   benchmarks/serve_model.sh start [135m] [360m] [1.7b]    the default is 135m; prints the base URL
#   benchmarks/serve_model.sh stop
#
# The first start installs conda-forge's CPU build of Ollama and downloads SmolLM2, so it needs micromamba,
# python3 and curl. The models are served as smollm2-135m, smollm2-360m and smollm2-1.7b.
# MODEL_PORT (18434) and MODEL_CACHE (~/.cache/social-harness/models) move the port and the files.
set -euo pipefail

cache=${MODEL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/social-harness/models}
port=${MODEL_PORT:-18434}
ollama=$cache/ollama/bin/ollama
pidfile=$cache/server-$port.pid
export OLLAMA_HOST=127.0.0.1:$port OLLAMA_MODELS=$cache/store OLLAMA_NO_CLOUD=1
# With a slot of its own, each member of a small meeting keeps its prompt in the cache between its turns.
# Ollama's older engine crashes when it shares a prompt between slots.
export OLLAMA_NUM_PARALLEL=3 OLLAMA_MULTIUSER_CACHE=1 OLLAMA_NEW_ENGINE=1
export OLLAMA_MAX_LOADED_MODELS=1 HF_HUB_DISABLE_TELEMETRY=1

fail() { echo "error: $*" >&2; exit 2; }
answers() { curl --silent --fail --noproxy '*' --max-time 5 "http://$OLLAMA_HOST/api/version" >/dev/null; }
# A process id is reused after a crash or a reboot, so check that it still names our server.
running() { [[ -f $pidfile && $(ps -o args= -p "$(<"$pidfile")") == "$ollama serve" ]]; }

serve() {
  running && return
  answers && fail "another server listens on port $port; set MODEL_PORT"
  if [[ ! -x $ollama ]]; then
    command -v micromamba >/dev/null || fail "micromamba is needed to install Ollama"
    micromamba create --quiet --yes --prefix "$cache/ollama" --channel conda-forge 'ollama=*=cpu*'
  fi
  HOME=$cache nohup "$ollama" serve </dev/null >"$cache/server-$port.log" 2>&1 &
  echo $! >"$pidfile"
  for _ in {1..120}; do
    answers && return
    sleep 1
  done
  fail "the server did not start; see $cache/server-$port.log"
}

import_model() {
  local name=smollm2-$1 weights=$cache/download
  "$ollama" show "$name" >/dev/null 2>&1 && return
  if [[ ! -x $cache/hub/bin/hf ]]; then
    python3 -m venv "$cache/hub"
    "$cache/hub/bin/pip" install --quiet huggingface_hub
  fi
  rm -rf "$weights"
  "$cache/hub/bin/hf" download "HuggingFaceTB/SmolLM2-$(tr mb MB <<<"$1")-Instruct" --local-dir "$weights" \
    config.json model.safetensors tokenizer.json tokenizer_config.json special_tokens_map.json
  printf 'FROM .\nPARAMETER num_thread 1\nPARAMETER num_ctx 4096\n' >"$weights/Modelfile"
  "$ollama" create "$name" --quantize q8_0 --file "$weights/Modelfile"
  rm -rf "$weights"
}

case ${1:-} in
  start)
    shift
    for size in "$@"; do
      [[ $size =~ ^(135m|360m|1\.7b)$ ]] || fail "unknown size '$size'; use 135m, 360m or 1.7b"
    done
    mkdir -p "$cache"
    serve >&2
    for size in "${@:-135m}"; do import_model "$size" >&2; done
    echo "http://$OLLAMA_HOST/v1"
    ;;
  stop)
    if running; then kill "$(<"$pidfile")"; fi
    rm -f "$pidfile"
    ;;
  *) fail "usage: $0 start [135m] [360m] [1.7b] | stop" ;;
esac
