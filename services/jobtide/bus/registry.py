"""Schema ids: answering for the built-in ones, and getting a site's own from its registry."""

import base64
import http.client
import json
import ssl
import urllib.error
import urllib.request
from typing import Any

from jobtide.events import catalogue
from jobtide.runtime.errors import InputError, OutageError
from jobtide.runtime.http import Response
from jobtide.runtime.settings import Registry
from jobtide.runtime.text import read_secret

_CONTENT_TYPE = "application/vnd.schemaregistry.v1+json"
_TIMEOUT_SECONDS = 5


def subject_of(event: str) -> str:
    """The record's full name, since a topic can hold several records."""
    return f"jobtide.{event}"


def built_in_answers() -> dict[str, Any]:
    """What Confluent's registry would answer, by path."""
    answers: dict[str, Any] = {
        "/subjects": sorted(map(subject_of, catalogue.BASE_IDS)),
        "/schemas/types": ["AVRO"],
        "/config": {"compatibilityLevel": "FULL_TRANSITIVE"},
        "/mode": {"mode": "READONLY"},
    }
    for event, base in catalogue.BASE_IDS.items():
        subject, versions = subject_of(event), range(1, catalogue.current_version(event) + 1)
        answers[f"/subjects/{subject}/versions"] = list(versions)
        for version in versions:
            text = json.dumps(catalogue.schema(event, version))
            entry = {"subject": subject, "version": version}
            answers[f"/schemas/ids/{base + version}"] = {"schema": text}
            answers[f"/schemas/ids/{base + version}/versions"] = [entry]
            answers[f"/schemas/ids/{base + version}/subjects"] = [subject]
            for name in (version, "latest"):
                answers[f"/subjects/{subject}/versions/{name}"] = entry | {
                    "id": base + version,
                    "schema": text,
                }
    return answers


def answer_from(answers: dict[str, Any], path: str) -> Response:
    if (path := path.rstrip("/")) in answers:
        return Response(200, _CONTENT_TYPE, json.dumps(answers[path]).encode())
    code = 40403 if path.startswith("/schemas/") else 40401
    body = json.dumps({"error_code": code, "message": "Not found"})
    return Response(404, _CONTENT_TYPE, body.encode())


class SiteRegistry:
    """A client of the site's own schema registry. Its calls block, and raise OutageError."""

    def __init__(self, settings: Registry) -> None:
        self.url = (settings.url or "").rstrip("/")
        self._headers = {"Content-Type": _CONTENT_TYPE}
        if settings.password_file:
            password = read_secret(settings.password_file)
            credential = base64.b64encode(f"{settings.user}:{password}".encode()).decode()
            self._headers["Authorization"] = f"Basic {credential}"
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise InputError(f"setting registry.ca_file: {error}") from None

    def look_up(self, event: str, version: int) -> int | None:
        """The schema's id, or None if it is not registered."""
        return self._post(f"/subjects/{subject_of(event)}", event, version)

    def id_of(self, event: str, version: int) -> int:
        """The schema's id. It registers only what is missing, so a read-only credential will do."""
        path = f"/subjects/{subject_of(event)}/versions"
        if (found := self.look_up(event, version) or self._post(path, event, version)) is None:
            raise OutageError(f"schema registry at {self.url}: {path} is not there")
        return found

    def _post(self, path: str, event: str, version: int) -> int | None:
        body = json.dumps({"schema": json.dumps(catalogue.schema(event, version))}).encode()
        request = urllib.request.Request(self.url + path, body)
        for name, value in self._headers.items():
            request.add_unredirected_header(name, value)
        try:
            with urllib.request.urlopen(
                request, timeout=_TIMEOUT_SECONDS, context=self._tls
            ) as answer:
                return int(json.load(answer)["id"])
        except urllib.error.HTTPError as error:
            if error.code == 404:
                return None
            reason = f"{error.code} {error.reason} for {subject_of(event)}"
        except OSError as error:
            reason = str(getattr(error, "reason", error))
        except (ValueError, KeyError, TypeError, http.client.HTTPException):
            reason = "its answer is not a registry's"
        raise OutageError(f"schema registry at {self.url}: {reason}")
