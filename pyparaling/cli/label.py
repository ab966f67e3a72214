"""The command `label`."""

import click

COMMANDS: tuple[click.Command, ...] = ()
