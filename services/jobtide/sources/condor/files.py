"""A pool's ads from files. Nothing is contacted."""

import io
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Generic, TextIO

from jobtide.events import schedd_of
from jobtide.runtime.errors import InputError
from jobtide.runtime.settings import Pool
from jobtide.runtime.text import MAX_ENTRY_CHARS, lines_of, open_text
from jobtide.sources.condor.ads import A, AdReader
from jobtide.sources.condor.interface import Answer, Query
from jobtide.sources.condor.json_format import BETWEEN_DOCUMENTS, parse_json
from jobtide.sources.condor.long_format import parse_long

_HEAD_CHARS = 1 << 16
# With this many before the first ad, it is some other file.
_MAX_STRAY_ENTRIES = 1000


class AdFile(Generic[A]):
    """The ads of one kind in a file. Reading raises InputError."""

    def __init__(self, path: Path, query: Query[A]) -> None:
        self._path = path
        self._shape = query.shape
        self._reader = AdReader(query.shape, query.aliases)
        # Known once it is read.
        self.is_blank = False
        self.skipped = 0
        self.other_types: set[str] = set()

    def __iter__(self) -> Iterator[A]:
        read = self._reader.read
        found = 0
        other_types = self.other_types
        with open_text(self._path) as file:
            for entries, may_hold_expressions in self._batches(file):
                for entry in entries:
                    ad = read(entry, may_hold_expressions) if isinstance(entry, dict) else entry
                    if not isinstance(ad, self._shape):
                        self.skipped += 1
                    elif ad.is_of_its_kind():
                        found += 1
                        yield ad
                    elif len(other_types) < 100:
                        other_types.add(ad.my_type or "")
                if not found and self.skipped > _MAX_STRAY_ENTRIES:
                    break
        if not found and (other_types or self.skipped):
            raise InputError(f"{self._path}: {self._what_it_is(other_types)}")

    def _batches(self, file: TextIO) -> Iterator[tuple[Iterable[object], bool]]:
        head = file.read(_HEAD_CHARS)
        start = BETWEEN_DOCUMENTS.match(head)
        assert start
        first = head[start.end() : start.end() + 1]
        self.is_blank = not first
        if first in ("[", "{"):
            return parse_json(head, file, self._reader.read_array)
        lines = chain(io.StringIO(head + file.readline(MAX_ENTRY_CHARS)), lines_of(file))
        return (((entry,), True) for entry in parse_long(lines, self._reader.spelling))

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
        self._other_types: set[str] = set()

    def ask_collectors(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        if self._slots is None:
            raise InputError("--jobs needs --slots beside it")
        began = time.monotonic()
        # Other ads are asked for after the slots, so we know whether a second reading would pay.
        if "machine" not in query.shape.my_types and self._other_types.isdisjoint(
            query.shape.my_types
        ):
            yield Answer("collector", self._pool.label, self._pool)
            return
        file = AdFile(self._slots, query)
        ads = list(filter(query.matches, file))
        self._other_types = {name.lower() for name in file.other_types}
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
        file = AdFile(self._jobs, query)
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
