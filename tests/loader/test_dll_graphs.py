"""A sample of the random graphs of DLLs; scripts/real-windows runs 300."""

import pytest
from dll_graphs import build, by_wine, disagreement

from opdoctor.loader import windows

pytestmark = pytest.mark.runtime


def test_the_model_agrees_with_wine_and_a_wrong_one_would_not(work, store, monkeypatch):
    graphs = [build(seed, work / str(seed), str(store)) for seed in range(10)]
    results = list(zip(graphs, by_wine(graphs, work), strict=True))
    assert [disagreement(graph, *real) for graph, real in results] == [None] * len(graphs)
    assert {bool(error) for _, (error, _, _) in results} == {True, False}

    order = windows.search_order
    monkeypatch.setattr(windows, "search_order", lambda *given: order(*given)[::-1])
    assert any(disagreement(graph, *real) for graph, real in results)
