"""Running a test's function on real gloo ranks."""

from . import processes

_RANK = """
    import importlib, os, torch.distributed as dist

    module, function, store, rank, ranks = sys.argv[1:]
    dist.init_process_group("gloo", f"file://{store}", rank=int(rank), world_size=int(ranks))
    getattr(importlib.import_module(module), function)(int(ranks))
    dist.barrier()
    dist.destroy_process_group()
    print("passed", flush=True)
    os._exit(0)  # torch aborts if one of gloo's threads drops a tensor while Python shuts down
"""


def run_on_ranks(function, ranks, folder):
    """Each calls `function(ranks)`, and finds the folder in the variable `FOLDER`."""
    job = function.__module__, function.__name__, folder / "store"
    variables = {
        "FOLDER": folder,
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": 1,
        "MALLOC_PERTURB_": 85,
    }
    started = [processes.start(_RANK, *job, rank, ranks, **variables) for rank in range(ranks)]
    try:
        for process in started:
            assert processes.finish(process, 300).endswith("passed")
    finally:
        for process in started:
            process.kill()
