from stores import postgres, postgres_url, store  # noqa: F401
