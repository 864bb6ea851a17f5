"""Reading a pool's ads from files that HTCondor's tools wrote with -json or -long."""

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
# A file with more entries than this before its first ad is not a file of ads.
_MAX_STRAY_ENTRIES = 1000
_MAX_OTHER_TYPES = 100


class AdFile(Generic[A]):
    """The ads of one type in a file, streamed by iterating.

    Iterating raises InputError if the file is unreadable, is damaged, or holds only other things.
    """

    def __init__(self, path: Path, query: Query[A]) -> None:
        self._path = path
        self._ad_class = query.ad_class
        self._reader = AdReader(query.ad_class, query.aliases)
        # These three are known once the file has been read.
        self.is_blank = False
        # The number of entries that were not ads.
        self.skipped = 0
        # The MyType of ads that were passed over.
        self.other_types: set[str] = set()

    def __iter__(self) -> Iterator[A]:
        read = self._reader.read
        found = 0
        other_types = self.other_types
        with open_text(self._path) as file:
            for entries, may_hold_expressions in self._batches(file):
                for entry in entries:
                    ad = read(entry, may_hold_expressions) if isinstance(entry, dict) else entry
                    if not isinstance(ad, self._ad_class):
                        self.skipped += 1
                    elif ad.has_expected_type():
                        found += 1
                        yield ad
                    elif len(other_types) < _MAX_OTHER_TYPES:
                        other_types.add(ad.my_type or "")
                if not found and self.skipped > _MAX_STRAY_ENTRIES:
                    break
        if not found and (other_types or self.skipped):
            raise InputError(f"{self._path}: {self._describe_wrong_content(other_types)}")

    def _batches(self, file: TextIO) -> Iterator[tuple[Iterable[object], bool]]:
        """Detect the format. Returns batches of entries, and whether each may hold expressions."""
        head = file.read(_HEAD_CHARS)
        start = BETWEEN_DOCUMENTS.match(head)
        assert start
        first = head[start.end() : start.end() + 1]
        self.is_blank = not first
        if first in ("[", "{"):
            return parse_json(head, file, self._reader.read_array)
        lines = chain(io.StringIO(head + file.readline(MAX_ENTRY_CHARS)), lines_of(file))
        return (((entry,), True) for entry in parse_long(lines, self._reader.spelling))

    def _describe_wrong_content(self, other_types: set[str]) -> str:
        wanted = self._ad_class.my_types[0].title()
        if named := sorted(other_types - {""}):
            return f"holds no {wanted} ads, only {', '.join(named[:5])[:200]!r} ones"
        return f"holds no {wanted} ads as HTCondor's tools write them with -json or -long"


class FileSource:
    """An AdSource that reads one pool's ads from files, afresh for each query."""

    def __init__(self, pool: Pool, slots: Path | None, jobs: Path | None) -> None:
        self._pool = pool
        self._slots = slots
        self._jobs = jobs
        self._other_types: set[str] = set()

    def ask_collectors(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        if self._slots is None:
            raise InputError("--jobs needs --slots beside it")
        start = time.monotonic()
        wanted_types = query.ad_class.my_types
        # Slots are asked for first, and that reading shows which other types the file holds.
        may_hold_wanted = "machine" in wanted_types or self._other_types.intersection(wanted_types)
        if not may_hold_wanted:
            yield Answer("collector", self._pool.label, self._pool)
            return
        file = AdFile(self._slots, query)
        ads = list(filter(query.matches, file))
        self._other_types = {name.lower() for name in file.other_types}
        if file.is_blank:
            # A failed condor_status leaves an empty file, which must not read as an empty pool.
            raise InputError(f"{self._slots}: empty; for a pool with no slots, write [] in it")
        seconds = time.monotonic() - start
        name = self._pool.label
        yield Answer("collector", name, self._pool, ads, seconds=seconds, skipped=file.skipped)

    def ask_schedds(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        """Yield an answer for each schedd that has a job in the file."""
        if self._jobs is None:
            yield Answer("schedd_list", self._pool.label, self._pool)
            return
        start = time.monotonic()
        file = AdFile(self._jobs, query)
        by_schedd: defaultdict[str, list[A]] = defaultdict(list)
        without_id = 0
        for ad in file:
            if job_id := getattr(ad, "job_id", None):
                ads = by_schedd[schedd_of(job_id)]
                if query.matches(ad):
                    ads.append(ad)
            else:
                without_id += 1
        if without_id and not by_schedd:
            raise InputError(f"{self._jobs}: its ads have no GlobalJobId")
        seconds = time.monotonic() - start
        yield Answer("schedd_list", self._pool.label, self._pool, skipped=file.skipped + without_id)
        while by_schedd:
            name, ads = by_schedd.popitem()
            yield Answer("schedd", name, self._pool, ads, seconds=seconds)
