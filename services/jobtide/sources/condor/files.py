"""Reading a pool's ads from files that HTCondor's tools wrote with -json or -long."""

import contextlib
import io
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Generic, TextIO

from jobtide.events import schedd_of
from jobtide.runtime.errors import InputError
from jobtide.runtime.settings import Pool
from jobtide.runtime.text import MAX_ENTRY_CHARS, lines_of, open_text
from jobtide.sources.condor.ads import A, AdReader
from jobtide.sources.condor.homes import UNKNOWN, DaemonAd, Homes, SurveyAd, unconfigured_pool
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
    """An AdSource that reads one pool's ads from files, afresh for each query.

    A file that is wrong at its first reading raises InputError. After that it is an answer with an
    error, since whatever rewrites the file can fail or be caught halfway.
    """

    def __init__(
        self, pool: Pool, slots: Path | None, jobs: Path | None, other_pools: Sequence[Pool] = ()
    ) -> None:
        self._pool = pool
        self._other_pools = other_pools
        self._slots = slots
        self._jobs = jobs
        # The types of the other ads beside the slots. None until the slots have been read.
        self._other_types: set[str] | None = None
        self._has_read_jobs = False
        # The last survey that the slots' file gave.
        self._survey: list[SurveyAd] = []

    def ask_collectors(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        if self._slots is None:
            raise InputError("--jobs needs --slots beside it")
        start = time.monotonic()
        wanted_types = query.ad_class.my_types
        # Slots are asked for first, and that reading shows which other types the file holds.
        if "machine" not in wanted_types and not self._may_hold(*wanted_types):
            yield Answer("collector", self._pool.label, self._pool)
            return
        file = AdFile(self._slots, query)
        try:
            ads = list(filter(query.matches, file))
            if file.is_blank:
                # A failed condor_status leaves an empty file, which must not read as an empty pool.
                raise InputError(f"{self._slots}: empty; for a pool with no slots, write [] in it")
        except InputError as error:
            if self._other_types is None:
                raise
            yield Answer("collector", self._pool.label, self._pool, error=str(error))
            return
        if "machine" in wanted_types:
            self._other_types = {name.lower() for name in file.other_types}
        seconds = time.monotonic() - start
        name = self._pool.label
        answer = Answer("collector", name, self._pool, ads, seconds=seconds, skipped=file.skipped)
        if issubclass(query.ad_class, DaemonAd):
            answer.visitors = frozenset(self._other_homes({}))
        yield answer

    def ask_schedds(self, query: Query[A], cycle: int) -> Iterator[Answer[A]]:
        """Yield an answer for each schedd that has a job in the file."""
        if self._jobs is None:
            yield Answer("schedd_list", self._pool.label, self._pool)
            return
        start = time.monotonic()
        try:
            by_schedd, skipped = _jobs_by_schedd(self._jobs, query)
        except InputError as error:
            if not self._has_read_jobs:
                raise
            yield Answer("schedd_list", self._pool.label, self._pool, error=str(error))
            return
        self._has_read_jobs = True
        seconds = time.monotonic() - start
        yield Answer("schedd_list", self._pool.label, self._pool, skipped=skipped)
        remote_pools = {
            name: {pool for ad in ads if (pool := getattr(ad, "remote_pool", None))}
            for name, ads in by_schedd.items()
        }
        homes = self._other_homes(remote_pools)
        while by_schedd:
            name, ads = by_schedd.popitem()
            yield Answer("schedd", name, homes.get(name, self._pool), ads, seconds=seconds)

    def _may_hold(self, *types: str) -> bool:
        return self._other_types is None or not self._other_types.isdisjoint(types)

    def _other_homes(self, remote_pools: Mapping[str, set[str]]) -> dict[str, Pool]:
        """The home of each schedd that only flocks to this pool.

        `remote_pools` has the pools that each schedd's jobs have flocked to, which shows it where
        the slots' file lacks the schedd's ad.
        """
        survey: list[SurveyAd] = []
        is_needed = self._may_hold("scheduler") or any(remote_pools.values())
        # A pipe cannot be read again.
        if is_needed and self._slots and self._slots.is_file():
            # What is wrong with that file is for the reader of its slots to say.
            with contextlib.suppress(InputError):
                file = AdFile(self._slots, Query(SurveyAd))
                ads = list(file)
                if not file.is_blank:
                    self._survey = ads
            survey = self._survey
        homes = Homes([self._pool], self._other_pools)
        homes.learn(self._pool, survey)
        found = {
            name: unconfigured_pool(UNKNOWN)
            for name, addresses in remote_pools.items()
            if any(homes.is_name_of(self._pool, address) for address in addresses)
        }
        for ad in survey:
            if ad.name and ad.collector_host and ad.is_a("scheduler"):
                found[ad.name] = homes.home_of(ad, [self._pool])
        return {name: home for name, home in found.items() if home != self._pool}


def _jobs_by_schedd(path: Path, query: Query[A]) -> tuple[dict[str, list[A]], int]:
    """The file's matching ads, and the number of entries that are no jobs. Raises InputError."""
    file = AdFile(path, query)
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
        raise InputError(f"{path}: its ads have no GlobalJobId")
    return by_schedd, file.skipped + without_id
