import subprocess


def bash(command: str) -> str:
    """Run a shell command."""
    return subprocess.getoutput(command)
