"""Fuzzes our readers of streams and histories with atheris. Not part of CI."""
