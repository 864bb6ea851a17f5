import pytest
from msgspec.structs import replace

from jobtide.bus.stage import RecordPosition
from jobtide.events import PartialSums, Source
from jobtide.metrics.sums import SeriesGroup
from jobtide.processors.processor.packed_sums import pack, rows_of
from jobtide.processors.processor.rollup_stage import RollupStage
from jobtide.runtime.health import Health
from tests.support.ads import NOW, settings

EMPTY = PartialSums(
    cycle=NOW, partition=0, partitions=1, attempt="a", chunk=0, chunks=1, polls={"rules": "default"}
)


@pytest.mark.parametrize(("count", "chunks"), [(0, 1), (3, 1), (20_000, 4)])
def test_rows_come_back_whole_from_chunks_that_kafka_takes(count, chunks):
    rows = [(SeriesGroup("cm", "b", "owner", f"é\n{n}"), {"cores": 2**70}) for n in range(count)]
    rows += [Source(kind="schedd", name="a\nb", site="")][:count]
    packed = list(pack(rows))
    assert len(packed) == chunks
    assert max(map(len, packed)) < 500_000
    assert [row for each in packed for row in rows_of(replace(EMPTY, packed=each))] == rows


@pytest.mark.parametrize("packed", [b"\xff", b"[1]", b'[["a","b","c"],{"n":1e999}]', b"[" * 10**5])
def test_sums_that_cannot_be_unpacked_are_a_finding(packed):
    stage = RollupStage("", settings(), Health("processor", 60))
    (finding,) = stage.handle(replace(EMPTY, packed=packed), RecordPosition(0, NOW))
    assert "cannot be unpacked" in finding.detail
