"""The `whoknows` command."""


def __getattr__(name: str) -> object:
    """`app` is loaded on first use, because the prompt hook seldom needs it."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from whoknows_cli.commands import app

    return app
