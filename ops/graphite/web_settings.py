"""graphite-web as a query API for Grafana."""

import secrets

SECRET_KEY = secrets.token_hex()
TIME_ZONE = "UTC"
ALLOWED_HOSTS = ["graphite", "localhost", "127.0.0.1"]
CONF_DIR = "/etc/graphite"
STORAGE_DIR = "/var/lib/graphite"
CARBONLINK_HOSTS = ["carbon:7002"]
# Listing series needs the table of users, though there are none: nothing in it has to last.
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "/tmp/graphite.db"}}
TAGDB = "graphite.tags.base.DummyTagDB"
LOG_DIR = "/tmp"
LOG_FILE_INFO = LOG_FILE_EXCEPTION = "-"
