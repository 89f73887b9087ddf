import numpy as np
import pytest

import oceannb as onb
from oceannb.backends.cpu import pool

from .support import processes
from .support.arrays import assert_same_bits

pytest.importorskip("dask.array")
F = onb.Filler


@pytest.mark.parametrize("chunks", ["auto", 7, (30, 4), ((1, 29), (20,))])
@pytest.mark.parametrize(
    "filler",
    [
        F.xavier_normal(seed=1, dtype="bfloat16"),
        F.window("hann"),
        F.copy_of(np.arange(20)),
        F.from_function(lambda i: i / 3),
    ],
    ids=lambda filler: filler.kind,
)
def test_any_chunking_gives_the_same_values(filler, chunks):
    lazy, whole = filler.to_dask((30, 20), chunks), filler.new((30, 20)).numpy()
    assert_same_bits(lazy.compute(scheduler="threads"), whole)
    assert_same_bits(lazy[3::5, 2].compute(scheduler="threads"), whole[3::5, 2])


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_degenerate_shapes(shape):
    assert_same_bits(F.normal(seed=1).to_dask(shape).compute(), F.normal(seed=1).new(shape))


def test_names_are_deterministic_and_distinct():
    names = "[f.to_dask(8, 4).name for f in (onb.Filler.normal(seed=1), onb.Filler([1]))]"
    assert processes.run(f"print({names})") == str(eval(names))
    arrays = [
        F.normal(seed=1).to_dask(8, 4),
        F.normal(seed=2).to_dask(8, 4),
        F.normal(seed=1).to_dask(8, 2),
    ]
    arrays += [F.normal(seed=1).to_dask(8, 4, "f8"), F([1]).to_dask(8, 4), F([2]).to_dask(8, 4)]
    assert len({array.name for array in arrays}) == len(arrays)


def test_an_unseeded_filler_takes_its_stream_when_the_graph_is_built():
    first, second = F.normal().to_dask(9, 2), F.normal().to_dask(9, 2)
    assert_same_bits(second.compute(), F.normal(seed=0, stream=1).new(9))
    assert_same_bits(first.compute(), F.normal(seed=0).new(9))


def test_bad_input_raises_when_the_graph_is_built():
    with pytest.raises(TypeError, match="floating"):
        F.normal().to_dask(9, dtype="int8")


def test_tasks_do_not_start_threads_of_their_own(monkeypatch):
    shared = []
    monkeypatch.setattr(pool, "start_helpers", shared.append)
    monkeypatch.setattr(pool, "driver_here", lambda: None)
    F.normal(seed=1).to_dask(1 << 22, 1 << 20).compute(scheduler="threads")
    assert not shared
    F.normal(seed=1).new(1 << 20)
    assert shared or onb.get_num_threads() == 1


@pytest.mark.exhaustive
def test_a_cluster_that_loses_a_worker():
    pytest.importorskip("distributed")
    source = """
        import os, signal, time
        from distributed import Client, LocalCluster, as_completed, futures_of
        filler = onb.Filler.normal(seed=1)
        options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with LocalCluster(**options) as cluster, Client(cluster) as client:
            workers = client.run(os.getpid)
            slowly = lambda block: time.sleep(0.1) or block
            lazy = filler.to_dask((400, 500), 70).map_blocks(slowly, dtype="f4").persist()
            first = next(as_completed(futures_of(lazy)))
            os.kill(workers[client.who_has([first])[first.key][0]], signal.SIGKILL)
            print(lazy.compute().tobytes() == filler.new((400, 500)).numpy().tobytes())
    """
    assert processes.run(source) == "True"
