"""A pool's ads from files. Nothing is contacted."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Generic

from jobtide.condor import Answer, Query
from jobtide.condor.ads import A, AdReader
from jobtide.condor.json_format import parse_json
from jobtide.condor.long_format import parse_long
from jobtide.config import Pool
from jobtide.errors import InputError
from jobtide.text import read_utf8

MAX_FILE_BYTES = 8 << 30

_START = re.compile(rb"(?:\s+|(?:--|\*\*\*|#|All queues)[^\n]*)*+(.?)")


def schedd_of(job_id: str) -> str:
    return job_id.partition("#")[0]


class AdFile(Generic[A]):
    """The ads of one kind in a file. Reading raises InputError."""

    def __init__(self, path: Path, shape: type[A]) -> None:
        self._path = path
        self._shape = shape
        # Known once it is read.
        self.is_blank = False
        self.skipped = 0

    def __iter__(self) -> Iterator[A]:
        data = read_utf8(self._path, MAX_FILE_BYTES)
        start = _START.match(data)
        assert start
        self.is_blank = not start[1]
        reader = AdReader(self._shape)
        is_json = start[1] in (b"[", b"{")
        may_hold_expressions = not is_json or b"Expr(" in data
        found = 0
        other_types: set[str] = set()
        try:
            for entry in parse_json(data) if is_json else parse_long(data, reader.spelling):
                if not isinstance(entry, dict):
                    self.skipped += 1
                elif (ad := reader.read(entry, may_hold_expressions)).is_of_its_kind():
                    found += 1
                    yield ad
                else:
                    other_types.add(ad.my_type or "")
        except ValueError as error:
            raise InputError(f"{self._path}: {error}") from None
        if not found and (other_types or self.skipped):
            raise InputError(f"{self._path}: {self._what_it_is(other_types)}")

    def _what_it_is(self, other_types: set[str]) -> str:
        wanted = self._shape.my_types[0].title()
        if named := sorted(other_types - {""}):
            return f"holds no {wanted} ads, only {', '.join(named[:5])[:200]!r} ones"
        return f"holds no {wanted} ads as HTCondor's tools write them with -json or -long"


class FileSource:
    def __init__(self, pool: Pool, slots: Path | None, jobs: Path | None) -> None:
        self._pool = pool
        self._slots = slots
        self._jobs = jobs

    def ask_collectors(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        if self._slots is None:
            raise InputError("--jobs needs --slots beside it")
        began = time.monotonic()
        file = AdFile(self._slots, query.shape)
        ads = list(filter(query.matches, file))
        if file.is_blank:
            # That is also what a failed condor_status leaves, and it must not draw zeros.
            raise InputError(f"{self._slots}: empty; for a pool with no slots, write [] in it")
        seconds = time.monotonic() - began
        name = self._pool.label
        yield Answer("collector", name, self._pool, ads, seconds=seconds, skipped=file.skipped)

    def ask_schedds(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        """A schedd counts as having answered when the file holds a job of its."""
        if self._jobs is None:
            yield Answer("schedd_list", self._pool.label, self._pool)
            return
        began = time.monotonic()
        file = AdFile(self._jobs, query.shape)
        by_schedd: defaultdict[str, list[A]] = defaultdict(list)
        nameless = 0
        for ad in file:
            if job_id := getattr(ad, "job_id", None):
                ads = by_schedd[schedd_of(job_id)]
                if query.matches(ad):
                    ads.append(ad)
            else:
                nameless += 1
        if nameless and not by_schedd:
            raise InputError(f"{self._jobs}: its ads have no GlobalJobId")
        seconds = time.monotonic() - began
        yield Answer("schedd_list", self._pool.label, self._pool, skipped=file.skipped + nameless)
        while by_schedd:
            name, ads = by_schedd.popitem()
            yield Answer("schedd", name, self._pool, ads, seconds=seconds)
