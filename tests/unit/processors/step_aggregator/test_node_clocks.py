from jobtide.events import Finding
from tests.support.ads import settings
from tests.support.model import Model
from tests.support.nodes import NODES, sample


def test_a_node_whose_clock_is_ahead_is_named_once_an_hour():
    model = Model(settings(nodes=NODES), partitions=1)
    for at in range(0, 4000, 100):
        model.append(-1, sample(at + 86400, at, node="fast", job="1", began=86400))
        model.append(-1, sample(at + 30, at, node="good", job="2"))
        model.wait(100)
    details = [each.detail for each in model.events(Finding) if each.kind == "clock_skew"]
    assert [each.partition(" ahead")[0] for each in details] == [
        "the clock of node fast is 86400 s"
    ] * 2
