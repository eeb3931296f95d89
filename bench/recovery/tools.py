"""The agent's tools. They really run, on files in a scratch folder."""

import inspect
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Tool = Callable[..., str]


class ToolError(Exception):
    pass


def _inside(folder: Path, path: str) -> Path:
    found = (folder / path.lstrip("/")).resolve()
    if not found.is_relative_to(folder):
        raise ToolError(f"{path} is outside the project")
    return found


def _existing(folder: Path, path: str) -> Path:
    found = _inside(folder, path)
    if not found.is_file():
        raise ToolError(f"{path} is a folder" if found.is_dir() else f"no such file: {path}")
    return found


def _new(folder: Path, path: str) -> Path:
    found = _inside(folder, path)
    if not found.parent.is_dir():
        raise ToolError(f"no such folder: {found.parent.relative_to(folder)}")
    return found


def _record(folder: Path, kind: str, name: str) -> Path:
    found = _inside(folder, f"{kind}s/{name}")
    if not found.is_file():
        raise ToolError(f"unknown {kind}: {name}")
    return found


def read_file(folder: Path, path: str) -> str:
    """Read a file."""
    return _existing(folder, path).read_text()


def write_file(folder: Path, path: str, text: str) -> str:
    """Write text to a file."""
    _new(folder, path).write_text(text)
    return f"Wrote {path}"


def list_folder(folder: Path, path: str) -> str:
    """List the files in a folder."""
    found = _inside(folder, path)
    if not found.is_dir():
        raise ToolError(f"no such folder: {path}")
    return ", ".join(sorted(entry.name for entry in found.iterdir())) or "(empty)"


def delete_file(folder: Path, path: str) -> str:
    """Delete a file."""
    _existing(folder, path).unlink()
    return f"Deleted {path}"


def copy_file(folder: Path, source: str, target: str) -> str:
    """Copy a file."""
    shutil.copy(_existing(folder, source), _new(folder, target))
    return f"Copied {source} to {target}"


def rename_file(folder: Path, source: str, target: str) -> str:
    """Rename a file."""
    shutil.move(_existing(folder, source), _new(folder, target))
    return f"Renamed {source} to {target}"


def count_lines(folder: Path, path: str) -> str:
    """Count the lines of a file."""
    return f"{len(_existing(folder, path).read_text().splitlines())} lines"


def get_order(folder: Path, number: str) -> str:
    """Get the status of an order."""
    return f"Order {number} is {_record(folder, 'order', number).read_text()}"


def ship_order(folder: Path, number: str) -> str:
    """Ship an order."""
    _record(folder, "order", number).write_text("shipped")
    return f"Shipped order {number}"


def cancel_order(folder: Path, number: str) -> str:
    """Cancel an order."""
    _record(folder, "order", number).write_text("cancelled")
    return f"Cancelled order {number}"


def get_stock(folder: Path, item: str) -> str:
    """Get the stock of an item."""
    return f"{_record(folder, 'item', item.lower().removesuffix('s')).read_text()} in stock"


def get_status(folder: Path, service: str) -> str:
    """Get the status of a service."""
    return f"{service} is {_record(folder, 'service', service.lower()).read_text()}"


def start_service(folder: Path, service: str) -> str:
    """Start a service."""
    _record(folder, "service", service.lower()).write_text("running")
    return f"Started {service}"


def stop_service(folder: Path, service: str) -> str:
    """Stop a service."""
    _record(folder, "service", service.lower()).write_text("stopped")
    return f"Stopped {service}"


def read_log(folder: Path, service: str) -> str:
    """Read the log of a service."""
    return _record(folder, "log", service.lower()).read_text()


def parameters(tool: Tool) -> list[str]:
    return list(inspect.signature(tool).parameters)[1:]


def declaration(tool: Tool) -> Json:
    names = parameters(tool)
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": names}
    return {"type": "function", "function": {"name": tool.__name__, "description": tool.__doc__, "parameters": schema}}


def run(tools: tuple[Tool, ...], folder: Path, name: str, arguments: str) -> str:
    """A call's result. Whatever the model got wrong comes back to it as an error."""
    tool = next((tool for tool in tools if tool.__name__ == name), None)
    if tool is None:
        return f"Error: unknown tool: {name}"
    try:
        given = json.loads(arguments)
        values = [str(given[parameter]) for parameter in parameters(tool)]
    except (ValueError, KeyError, TypeError):
        return f"Error: {name} takes {', '.join(parameters(tool))}"
    try:
        return tool(folder, *values)
    except ToolError as error:
        return f"Error: {error}"
    except (OSError, ValueError) as error:
        return f"Error: {type(error).__name__}"  # its text would name the scratch folder, which differs in each run
