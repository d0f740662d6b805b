import numpy as np
import pandas as pd

import bsp_dask as bsp
from bsp_dask import scratch
from bsp_dask.report.page import render
from bsp_dask.runtime.traffic import Traffic
from bsp_dask.runtime.watch import workers
from bsp_dask.runtime.watch.progress import Status
from bsp_dask.runtime.watch.workers import Load, Sample, with_load
from tests.report.support import Count, Page, star

MB = 10**6


def test_the_workers_add_up_to_the_history(client):
    edges, seen = pd.DataFrame({"src": range(100), "dst": [0] * 100}), []
    history = bsp.run(bsp.Graph(edges, npartitions=2), Count(), report=seen.append).history
    assert seen[-1].workers.keys() == client.nthreads().keys()
    sender, receiver = sorted(seen[-1].workers.values(), key=lambda usage: usage.received)
    assert sender.sent == receiver.received == history["h"].sum() > 0
    assert sender.received == receiver.sent == 0
    assert np.isclose(sender.seconds + receiver.seconds, 2 * history["mean"].sum())
    assert sender.present
    assert 50 * MB < sender.memory < sender.last.budget


def test_scratch_files_count_as_spilled():
    held = scratch.spill([np.zeros(3 * MB, np.uint8)])
    workers._memory.cache_clear()
    bsp.run(star(), Count(), report=(seen := []).append)
    assert scratch.is_mapped(held[0])
    assert seen[-1].workers[workers.LOCAL].spilled >= 3 * MB


def test_a_worker_keeps_its_sums_and_peaks_after_it_has_left():
    usage, traffic = {}, Traffic(MB, {("<b>", "idle"): MB})
    # The first high-water mark is older than the run, and the last is a peak between samples.
    for high_water, spilled, peak in [(500, 7, 100), (500, 0, 100), (600, 0, 600)]:
        sample = Sample("<b>", 100 * MB, high_water * MB, 1000 * MB, spilled * MB)
        usage = with_load(usage, Load([(1.0, sample)], traffic, ["idle"]))
        assert usage["<b>"].memory == peak * MB
    page = Page(render(Status("Job", workers=with_load(usage, Load(homes=["idle"]))), 0, 2))
    assert page.after("<b>", 7) == ["left", "3 s", "3 MB", "0 B", "600 MB", "of 1 GB", "7 MB"]
    assert page.after("idle", 3) == ["0 s", "0 B", "3 MB"]
