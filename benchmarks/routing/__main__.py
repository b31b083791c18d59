"""Run a routing benchmark, and print its tables as Markdown."""

import argparse
from importlib import import_module

import typer

COMMANDS = [
    "streams",
    "tolerance",
    "compare",
    "evidence",
    "review",
    "warm-up",
    "encoders",
    "nobody",
    "change",
    "speed",
    "picture",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks.routing", description=__doc__)
parser.add_argument("command", choices=COMMANDS)
parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the data folder and options, or --help")
chosen = parser.parse_args()

# Only the chosen command is imported, so that the others' packages need not be installed.
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(import_module(f"{__package__}.{chosen.command.replace('-', '_')}").main)
app(chosen.arguments, prog_name=f"{parser.prog} {chosen.command}")
