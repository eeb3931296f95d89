"""The `loopbreak` command. Each subcommand imports what it needs, which keeps start-up quick."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from proxy import __version__
from proxy.config.loading import BadSettings, Source, ignored_variables, load
from proxy.config.settings import Settings


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="loopbreak", description="A proxy that stops AI agents' tool-call loops.")
    parser.add_argument("--version", action="version", version=f"loopbreak {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    serve = commands.add_parser("serve", help="run the proxy")
    check = commands.add_parser("check", help="print the policy in force, and whether the upstream answers")
    replay = commands.add_parser("replay", help="show where saved conversations would be stopped")
    demo = commands.add_parser("demo", help="watch a scripted model loop, without the proxy and with it")

    for command in (serve, check):
        command.add_argument("--upstream", metavar="URL", help="the model server (default http://127.0.0.1:8080)")
    serve.add_argument("--host", help="where to listen (default 127.0.0.1)")
    serve.add_argument("--port", metavar="N", help="default 8484")
    serve.add_argument("--workers", metavar="N", help="processes (default 1); `memory: redis://` joins their memory")
    for command in (serve, check, replay):
        default = os.environ.get("LOOPBREAK_CONFIG") or None
        command.add_argument("--config", metavar="FILE", type=Path, default=default, help="settings, in YAML")
    for command in (check, replay):
        command.add_argument("--model", metavar="NAME", help="use this model's policy")
        command.add_argument("--profile", metavar="NAME", default="", help="use this profile's settings")
    replay.add_argument("files", metavar="FILE", nargs="*", help="JSON or JSONL, gzipped or not (default: stdin)")
    replay.add_argument("--json", action="store_true", help="print one line of JSON for each conversation")
    replay.add_argument("--judge", action="store_true", help="also ask the judge that the settings name")
    demo.add_argument("--watch", action="store_true", help="keep agents running, for the dashboard")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        return _run(options)
    except BadSettings as error:
        print(f"loopbreak: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def _run(options: argparse.Namespace) -> int:
    if options.command == "demo":
        from proxy.cli.demo.show import show

        return show(watch=options.watch)
    for warning in ignored_variables():
        print(f"loopbreak: {warning}", file=sys.stderr)
    flags = {name: value for name, value in vars(options).items() if name in Settings.model_fields}
    if options.command == "serve":
        from proxy.server.serve import serve

        serve(Source(options.config, flags))
        return 0
    settings = load(options.config, flags)
    if options.profile and options.profile not in settings.profiles:
        raise BadSettings(f"no profile named {options.profile!r}; known: {', '.join(settings.profiles) or 'none'}")
    if options.command == "check":
        from proxy.cli.check import check

        return check(settings, options.model, options.profile)
    from proxy.cli.replay import replay

    files = options.files or ["-"]
    return replay(files, settings, options.model, options.profile, as_json=options.json, judging=options.judge)
