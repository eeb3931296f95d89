"""vLLM's own API server, with a script in place of the process that runs the model. It runs in vLLM's venv.

    python engine.py FOLDER [vLLM's flags]

The routes, the chat template, the detokenizer, the parsers and the abort path are vLLM's. Grammars have no effect.
Each request takes the next of the outputs in FOLDER/script.json, and the last one stays. See `Output` in server.py.
FOLDER/journal.jsonl gets a line when a request ends.
"""

import asyncio
import itertools
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

os.environ.update(VLLM_TARGET_DEVICE="cpu", VLLM_NO_USAGE_STATS="1", VLLM_ENABLE_RESPONSES_API_STORE="1")

from vllm.entrypoints.common.cli_args import make_arg_parser
from vllm.entrypoints.launchers.api_server.entry import run_server
from vllm.platforms import current_platform
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine import EngineCoreOutput, EngineCoreOutputs, FinishReason
from vllm.v1.engine.core_client import EngineCoreClient

FOLDER = Path(sys.argv[1])


def next_output():
    script = FOLDER / "script.json"
    first, *rest = json.loads(script.read_text())
    if rest:
        script.write_text(json.dumps(rest))
    return SimpleNamespace(**first)


class ScriptedCore:
    """As much of the engine core's client as vLLM needs to generate text."""

    def __init__(self, *, renderer, **_):
        self.resources = SimpleNamespace(engine_dead=False, stop_requested=False)
        self.engine_ranks_managed = [0]
        self._tokenizer = renderer.tokenizer
        self._steps = asyncio.Queue()
        self._running = {}

    async def add_request_async(self, request):
        self._running[request.request_id] = asyncio.create_task(self._generate(request, next_output()))

    async def abort_requests_async(self, ids):
        for id in self._running.keys() & ids:
            self._running[id].cancel()

    async def get_output_async(self):
        return EngineCoreOutputs(outputs=[await self._steps.get()])

    async def get_supported_tasks_async(self):
        return ("generate",)

    async def reset_mm_cache_async(self):
        pass

    def shutdown(self, timeout=None):
        self.resources.stop_requested = True

    async def _generate(self, request, output):
        once, again = (self._tokenizer.encode(text, add_special_tokens=False) for text in (output.text, output.forever))
        last, limit = self._tokenizer.eos_token_id, request.sampling_params.max_tokens
        tokens = itertools.islice(itertools.chain(once, itertools.cycle(again), [last]), limit)
        made, finish = 0, None
        try:
            await asyncio.sleep(output.queued)
            while finish is None:
                await asyncio.sleep(output.pause)
                step = list(itertools.islice(tokens, output.step))
                made += len(step)
                if step[-1] == last:
                    finish = FinishReason.ERROR if output.fails else FinishReason.STOP
                elif made == limit:
                    finish = FinishReason.LENGTH
                self._steps.put_nowait(EngineCoreOutput(request.request_id, step, finish_reason=finish))
        finally:
            del self._running[request.request_id]
            prompt = self._tokenizer.decode([int(token) for token in request.prompt_token_ids])
            line = {"end": "abort" if finish is None else str(finish), "tokens": made, "prompt": prompt}
            with (FOLDER / "journal.jsonl").open("a") as journal:
                journal.write(json.dumps(line) + "\n")


def without_kernels(config):
    """The CPU platform's own set-up needs triton-cpu, for a model that never runs here."""
    config.parallel_config.worker_cls = "unused"


if __name__ == "__main__":
    options = make_arg_parser(FlexibleArgumentParser()).parse_args(sys.argv[2:])
    with (
        patch.object(EngineCoreClient, "make_async_mp_client", ScriptedCore),
        patch.object(type(current_platform), "check_and_update_config", staticmethod(without_kernels)),
    ):
        asyncio.run(run_server(options))
