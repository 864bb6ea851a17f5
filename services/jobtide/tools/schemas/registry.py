"""Serving the built-in schema ids, and registering the schemas with a site's own registry."""

from functools import partial

from jobtide.bus.registry import SiteRegistry, answer_from, built_in_answers, subject_of
from jobtide.events import catalogue
from jobtide.runtime.errors import InputError
from jobtide.runtime.http import listen_on
from jobtide.runtime.settings import Registry
from jobtide.runtime.signals import stop_on_signals


def serve_schemas(address: str) -> None:
    """Answer as a read-only registry would, until a signal."""
    stop = stop_on_signals()
    listen_on(address, partial(answer_from, built_in_answers()))
    stop.wait()


def register_schemas(settings: Registry) -> None:
    """Register every version of every schema, and print its id. Raises OutageError."""
    if not settings.url:
        raise InputError("no registry is set: give --registry URL or registry.url")
    site = SiteRegistry(settings)
    for event in catalogue.BASE_IDS:
        for version in range(1, catalogue.current_version(event) + 1):
            print(f"{subject_of(event)} version {version} has id {site.id_of(event, version)}")
