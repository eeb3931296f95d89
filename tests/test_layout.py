"""The architecture in `proxy/__init__.py` is true: imports go one way, and the core does no I/O."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import proxy

ROOT = Path(proxy.__file__).parent
ORDER = re.findall(r"^    (\w+)  ", proxy.__doc__, re.MULTILINE)
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
    if path.parent != ROOT
}
IO = {"aiohttp", "asyncio", "fastapi", "httpx", "logging", "redis", "socket", "sqlite3", "subprocess", "uvicorn"}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            named = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in named)


IMPORTS = {module: set(imported_by(path)) for module, path in FILES.items()}


def rank(module):
    return ORDER.index(module.split(".")[1])


def test_the_architecture_names_every_package():
    assert sorted(ORDER) == sorted({module.split(".")[1] for module in FILES})


def test_a_package_imports_only_those_above_it():
    pairs = [(module, other) for module, others in IMPORTS.items() for other in others & FILES.keys()]
    assert pairs
    assert [(module, other) for module, other in pairs if rank(other) > rank(module)] == []


def test_no_module_is_in_a_cycle():
    graph = {module: others & FILES.keys() for module, others in IMPORTS.items()}
    assert set(TopologicalSorter(graph).static_order()) == FILES.keys()


def test_nothing_above_memory_does_io():
    core = [module for module in FILES if rank(module) < ORDER.index("memory")]
    assert core
    assert [(module, name) for module in core for name in IMPORTS[module] if name.split(".")[0] in IO] == []
