"""Where a report's jobs come from: a history file, a pool's schedds, or the history topic."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from jobtide.events import FindingKind, FinishedJob
from jobtide.producers.history_poller.ads import finished_job, history_query
from jobtide.producers.history_poller.cursor import Cursor, batch_after, request_after
from jobtide.producers.history_poller.history_ad import HistoryAd
from jobtide.runtime.errors import InputError
from jobtide.runtime.settings import Pool, Settings
from jobtide.sources.condor.files import AdFile
from jobtide.sources.condor.interface import Answer, HistorySource

# A whole history takes longer to read than a poll may.
_TIMEOUT_FACTOR = 10
_CLOCK_SKEW_SECONDS = 86400


class FinishedJobSource(ABC):
    """A source of finished jobs that also says what it could not supply.

    `missing` and `has_failed` are complete only after `jobs` has been read to its end.
    """

    def __init__(self, description: str) -> None:
        # Completes "from ..." on the page.
        self.description = description
        # A sentence for each thing that the report lacks.
        self.missing: list[str] = []
        # Whether a daemon did not answer.
        self.has_failed = False

    @abstractmethod
    def jobs(self, since: float) -> Iterator[FinishedJob]:
        """Stream the jobs that ended since a Unix time. Older jobs and repeats may come too.

        It is called once, and may block. Iterating raises InputError for a bad file, and
        OutageError if Kafka cannot be read.
        """


class FileJobs(FinishedJobSource):
    """The jobs in a file that `condor_history` wrote."""

    def __init__(self, path: Path, pool: Pool, settings: Settings) -> None:
        super().__init__(f"the file {path.name}")
        self._path = path
        self._pool = pool
        self._settings = settings

    def jobs(self, since: float) -> Iterator[FinishedJob]:
        file = AdFile(self._path, history_query(self._settings))
        found = unusable = 0
        for ad in file:
            if job := finished_job(ad, self._pool, self._settings):
                found += 1
                yield job
            else:
                unusable += 1
        if unusable and not found:
            needed = "GlobalJobId, EnteredCurrentStatus and JobStatus 3 or 4"
            raise InputError(
                f"{self._path}: holds no finished job, with {needed}: is it from condor_history?"
            )
        if skipped := unusable + file.skipped:
            self.missing.append(f"{skipped:,} entries of the file are no finished jobs.")


class PoolJobs(FinishedJobSource):
    """The jobs in the history of every schedd of a pool. Schedds are read in parallel."""

    def __init__(self, description: str, source: HistorySource, settings: Settings) -> None:
        super().__init__(description)
        self._source = source
        self._settings = settings

    def jobs(self, since: float) -> Iterator[FinishedJob]:
        settings, cursor = self._settings, Cursor(epoch=int(since))
        query, request = history_query(settings), request_after(cursor)
        timeout = _TIMEOUT_FACTOR * settings.query_timeout_seconds

        def read_history(schedd: str) -> Answer[HistoryAd]:
            return self._source.read_history(schedd, query, request, timeout)

        collector_answers, schedds = self._source.find_schedds()
        with ThreadPoolExecutor(settings.condor.parallel) as threads:
            for answer in chain(collector_answers, threads.map(read_history, schedds)):
                if answer.error:
                    self.has_failed = True
                    self.missing.append(f"The jobs of {answer.name} are missing: {answer.error}.")
                batch = batch_after(answer, cursor, settings)
                # Gaps are left out here, because the tally finds them in the jobs themselves.
                self.missing += [
                    each.detail for each in batch.findings if each.kind == FindingKind.ODD_AD
                ]
                yield from batch.jobs


class TopicJobs(FinishedJobSource):
    """The jobs in Kafka's history topic."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(f"the topic {settings.topics.prefix}history")
        self._settings = settings

    def jobs(self, since: float) -> Iterator[FinishedJob]:
        # Imported here, so that the other sources do not load the Kafka client.
        from jobtide.bus.reader import Reader

        # A job is published after it ends, so older records cannot hold the period's jobs.
        with Reader(self._settings, "history", since=since - _CLOCK_SKEW_SECONDS) as reader:
            yield from (event for event in reader.to_end() if isinstance(event, FinishedJob))
