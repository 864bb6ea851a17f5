# Graphite's own image runs a dozen daemons as root; this has carbon and the web app alone.
# Graphite 1.1.10 imports modules that Python 3.12 removed.
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM ${BASE_IMAGE}
RUN apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends libcairo2 \
 && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv /opt/graphite \
 && GRAPHITE_NO_PREFIX=True /opt/graphite/bin/pip install --no-cache-dir \
      carbon==1.1.10 whisper==1.1.10 graphite-web==1.1.10 'gunicorn>=23,<24'
RUN useradd --uid 10002 --user-group --home-dir /var/lib/graphite graphite \
 && install -d -o graphite -g graphite /var/lib/graphite /var/lib/graphite/whisper
ENV PATH=/opt/graphite/bin:$PATH \
    PYTHONPATH=/etc/graphite \
    PYTHONUTF8=1 \
    GRAPHITE_ROOT=/opt/graphite \
    GRAPHITE_CONF_DIR=/etc/graphite \
    GRAPHITE_STORAGE_DIR=/var/lib/graphite \
    GRAPHITE_SETTINGS_MODULE=web_settings
USER 10002:10002
