"""The command `measure`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
