# unrain on the CPU, at the versions in uv.lock. docs/nvr.md shows how to run it.
FROM python:3.14-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY src src
RUN UV_PROJECT_ENVIRONMENT=/opt/unrain \
    uv sync --locked --no-editable --compile-bytecode --extra heic --extra web

FROM python:3.14-slim
COPY --from=build /opt/unrain /opt/unrain
RUN useradd --uid 1000 --create-home --home-dir /data unrain
USER unrain
WORKDIR /data
ENTRYPOINT ["/opt/unrain/bin/unrain"]
CMD ["--help"]
