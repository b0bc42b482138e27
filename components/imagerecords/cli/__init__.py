"""The `imagerecords` command. Each subcommand imports its work only when it runs."""

from imagerecords.cli.main import main, start

__all__ = ["main", "start"]
