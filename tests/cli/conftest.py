from cli.traffic import tracing  # noqa: F401
