"""The `snapshot` command. Each subcommand is the click command named like its module.

A command just lets errors rise; `failures` turns them into one line and an exit status.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from snapshot import __version__
from snapshot._cli.failures import run

# Spelled out here so that `--help` imports no command, and a command no other.
SUMMARIES = {
    "info": "Show the schema, counts and sizes.",
    "head": "Print the first records.",
    "preview": "Write an HTML page that shows the data.",
    "validate": "Check every byte, and list each problem.",
    "convert": "Convert between snapshots and other formats.",
    "log": "List the revisions.",
    "tag": "Name a revision, and keep it from gc.",
    "restore": "Go back to a revision.",
    "compact": "Join small shards, and drop what edits removed.",
    "recover": "Copy what is whole out of a damaged snapshot.",
    "gc": "Remove abandoned files, old revisions and unused cache entries.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))


@click.group(
    "snapshot",
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 fine, 1 the data is damaged, unfinalized or unreadable, 2 wrong usage.",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def cli() -> None:
    """Inspect, check and convert snapshots of tensor data sets, native or TensorFlow's."""


def main(args: Sequence[str] | None = None) -> NoReturn:
    sys.exit(run(cli, sys.argv[1:] if args is None else args))
