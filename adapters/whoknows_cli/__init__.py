"""The `whoknows` command."""

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Agent routing that learns who knows what, and hand-offs that are never lost or repeated."""
