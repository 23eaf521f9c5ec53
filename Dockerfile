FROM python:3.14-slim-trixie AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/fieldcast \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1 \
    UV_PYTHON_DOWNLOADS=never
WORKDIR /source
# Dependencies get a layer of their own, which a change of the source does not rebuild.
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --no-install-project
COPY . .
RUN uv sync --locked --no-dev --no-editable

FROM python:3.14-slim-trixie
# The pymc-bart engine compiles its models when it is used.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data fieldcast
COPY --from=build /opt/fieldcast /opt/fieldcast
ENV PATH=/opt/fieldcast/bin:$PATH \
    FIELDCAST_HOME=/data \
    NUMBA_CACHE_DIR=/data/compiled
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["fieldcast"]
CMD ["serve", "--host", "0.0.0.0"]
