# Routes with a read-only root and no network. docs/store.md says how to build and run it.
FROM python:3.12-slim

COPY pyproject.toml README.md /src/
COPY core /src/core
COPY adapters /src/adapters
RUN pip install --no-cache-dir /src && useradd --create-home --home-dir /app app

# A store is private to the user who makes it, so the rest is done as the user who will run it.
USER app
WORKDIR /app
ENV HF_HOME=/app/models
ENV WHOKNOWS_STORE=/app/store.db
RUN whoknows fetch-encoder

COPY --chown=app teams.zip /app/
COPY --chown=app examples/container/route.py /app/
RUN whoknows import teams.zip

ENV HF_HUB_OFFLINE=1
ENTRYPOINT ["python", "route.py"]
