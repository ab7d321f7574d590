"""Out-of-core work gives what work in memory would, and survives being stopped."""

import errno
import os
import signal
import time
from pathlib import Path

import nrrd
import numpy as np
import polars as pl
import pytest
import tifffile
import torch
import zarr
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from phantoms import ball, centres, from_axis, rough_cylinder, scanned
from polars.testing import assert_frame_equal
from scipy import ndimage as ndi

from flawlight import Volume, VolumeDetector, open_volume
from flawlight.arrays.boxes import whole
from flawlight.arrays.filters import cell_mean, smoothed
from flawlight.arrays.morphology import squared_distances
from flawlight.learn import Samples
from flawlight.tiles import store, visiting
from flawlight.tiles.regions import find_regions
from flawlight.tiles.work import temporary_work
from flawlight.volumes.detectors import network_scorer
from flawlight.volumes.detectors.network import ImplantObjective
from flawlight.volumes.propose import maps as scoring
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan import background as fields
from flawlight.volumes.scan import overview
from flawlight.volumes.training import pieces as material

SHAPE = (64, 80, 80)
PORES = [(32, 32, 48), (15, 55, 40), (48, 25, 50)]
FLAWED = scanned(
    rough_cylinder() & ~np.any([ball(SHAPE, at, 4 - 0.7 * k) for k, at in enumerate(PORES)], axis=0)
)


@given(
    st.tuples(*[st.integers(1, 14)] * 3),
    st.integers(4, 9),
    st.floats(0.05, 0.6),
    st.booleans(),
    st.integers(0, 99),
)
def test_regions_across_tiles_equal_scipys(shape, tile, share, diagonal, seed):
    mask = np.random.default_rng(seed).random(shape) < share
    labels, _ = ndi.label(mask, np.ones((3, 3, 3)) if diagonal else None)
    work = temporary_work(tile=tile)
    regions = find_regions(work, "test", mask.__getitem__, shape, diagonal)
    np.testing.assert_array_equal(regions.labels[whole(shape)], labels)
    assert [regions.box(row) for row in range(len(regions))] == ndi.find_objects(labels)
    assert regions.sizes.tolist() == np.bincount(labels.ravel())[1:].tolist()
    strided = tuple(slice(side // 3, side, 2) for side in shape)
    np.testing.assert_array_equal(regions.labels[strided], labels[strided])


@given(st.tuples(*[st.integers(1, 12)] * 3), st.floats(0.3, 4))
def test_the_fast_filters_equal_scipys_and_numpys(shape, sigma):
    values = np.random.default_rng(0).random(shape)
    np.testing.assert_allclose(smoothed(values, sigma), ndi.gaussian_filter(values, sigma), atol=1e-5)
    even = np.pad(values, [(0, side % 2) for side in shape], "edge")
    np.testing.assert_allclose(
        cell_mean(values),
        even.reshape([n for side in even.shape for n in (side // 2, 2)]).mean(axis=(1, 3, 5)),
        atol=1e-6,
    )


@pytest.mark.parametrize(("method", "draws", "cost"), [("point", 1, 0), ("dropout", 3, 99)])
@pytest.mark.parametrize("design", [None, {"normalised": True, "high_pass": 0.9, "skin": 0}])
def test_the_frozen_network_equals_the_modules(monkeypatch, method, draws, cost, design):
    always = dict.fromkeys(("_LOOKS_UNDER_THE_SKIN", "_LOOKS_WITH_THE_SKIN"), (-1, -1))
    for name, value in (always | {"_BLOCK_COST": cost, "_SURE": 2}).items():
        monkeypatch.setattr(network_scorer, name, value)
    recipe = Recipe(method=method, draws=draws, layers="plain", network=design)
    state = ImplantObjective(recipe, torch.Generator()).state_dict()
    states = tuple(
        {name: value + 0.05 * torch.randn_like(value) for name, value in state.items()} for _ in range(draws)
    )
    scorer = network_scorer.NetworkScorer(Samples(states), recipe)
    residual = np.random.default_rng(0).normal(0, 30, (21, 50, 36)).astype(np.float32)
    floor = -np.random.default_rng(1).uniform(0, 30, residual.shape).astype(np.float32)
    slow, inner = scorer.draws(residual, floor), (slice(0, 21), slice(16, 32), slice(16, 36))
    fast = scorer.maps(residual, floor, np.ones(residual.shape, bool), inner)
    np.testing.assert_allclose(fast, [slow.mean(axis=0)[inner], slow.std(axis=0)[inner]], atol=1e-4)
    assert slow.std() > 0.02


def test_a_part_with_channels_and_large_voids_is_the_same_in_small_tiles(detector):
    density = (from_axis(SHAPE) < 36) & (from_axis(SHAPE, x=14) > 2.2) & ~ball(SHAPE, (32, 24, 32), 8)
    grey = scanned(np.where(ball(SHAPE, (32, 52, 46), 14), 0.6, density))
    small, one = (detector.inspect(grey, tile=tile) for tile in (32, 128))
    assert len(one.defects) == 2
    np.testing.assert_array_equal(small.part, one.part)
    assert_frame_equal(small.defects, one.defects, check_exact=True)


def test_the_ways_of_sampling_a_huge_scan_find_the_same_defects(lenient, monkeypatch):
    void = ball(SHAPE, (32, 40, 40), 17)
    exact = lenient.inspect(FLAWED)
    for module, name, value in (
        (overview, "WHOLE_CELLS", 40_000),
        (fields, "WHOLE_CELLS", 1),
        (fields, "_BRICK", 16),
        (visiting, "_MOST_VOXELS", 30_000),
        (material, "_WHOLE", 1),
        (material, "_PIECE", 48),
    ):
        monkeypatch.setattr(module, name, value)
    sampled = lenient.inspect(FLAWED)
    assert sampled.scan.noise == pytest.approx(exact.scan.noise, rel=0.1)
    np.testing.assert_allclose(centres(sampled), PORES, atol=0.3)
    assert lenient.inspect(scanned(~void)).defects["volume"].to_list() == [pytest.approx(void.sum(), rel=0.1)]
    assert (
        len(VolumeDetector(detector="contrast").fit(scanned(rough_cylinder())).inspect(FLAWED).defects) >= 3
    )


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_stopped_run_leaves_no_result_and_resumes(run, lenient, monkeypatch, stop):
    np.save("scan.npy", FLAWED)
    lenient.save("model")
    command, scored, score, save = (
        ("inspect", "scan.npy", "--model", "model", "--out", "out", "--tile", 48),
        [],
        scoring._score,
        store.safetensors.numpy.save,
    )

    def counting(scan, *arguments):
        if scan.background:  # a tile that is cut for calibration has none
            scored.append(1)
        return score(scan, *arguments)

    monkeypatch.setattr(scoring, "_score", counting)

    def failing(arrays):
        if len(scored) > 4:
            raise stop
        return save(arrays)

    monkeypatch.setattr(store.safetensors.numpy, "save", failing)
    assert run(*command)[0] in (2, 130)
    assert [path.name for path in Path("out").iterdir()] == [".flawlight-work"]
    finished = len(list(Path("out").glob("**/scores/[0-9]*")))
    monkeypatch.setattr(store.safetensors.numpy, "save", save)
    scored.clear()
    assert run(*command)[0] == 0
    assert 0 < finished == 8 - len(scored)
    np.testing.assert_allclose(pl.read_csv("out/defects.csv").select("z", "y", "x"), PORES, atol=0.3)
    assert not Path("out/.flawlight-work").exists()


def test_finished_tiles_of_another_scan_are_not_used(lenient, tmp_path):
    first = lenient.inspect(FLAWED.astype(">u2"), work=tmp_path)  # this byte order is copied to the folder
    assert len(lenient.inspect(scanned(rough_cylinder()).astype(">u2"), work=tmp_path).defects) == 0
    assert np.unique(first.labels).tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(first.scan[whole(SHAPE)].grey, FLAWED)


def test_finished_tiles_of_another_build_direction_are_not_used(lenient, tmp_path):
    density = np.ones(SHAPE)
    density[30:32, 30:41, 30:41] = 0  # thin enough for a crack, unless it lies between two layers
    kinds = [
        lenient.inspect(
            scanned(density), work=tmp_path, rules={"max_count": 9, "build_direction": axis}
        ).defects["kind"][0]
        for axis in "zx"
    ]
    assert kinds == ["lack of fusion", "crack"]


def test_defects_that_are_measured_in_processes_give_the_same_table(lenient, monkeypatch):
    alone = lenient.inspect(FLAWED).defects
    monkeypatch.setattr("flawlight.tiles.work._threads", lambda: 2)
    monkeypatch.setattr("flawlight.volumes.explain.table._WORTH_A_PROCESS", 1)
    monkeypatch.setattr("flawlight.volumes.explain.table.size_of", None)  # so this process cannot measure
    monkeypatch.setattr(visiting, "_GRID", 16)
    assert_frame_equal(lenient.inspect(FLAWED).defects, alone, check_exact=True)


def test_a_cluster_that_loses_a_worker_gives_the_same_table(lenient, tmp_path):
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        victims = list(client.run(os.getpid).values())[:1]

        def kill_midway(stage, done, total):
            if stage == "Inspecting" and victims:
                client.submit(
                    lambda pid: (time.sleep(0.2), os.kill(pid, signal.SIGKILL)), victims.pop(), pure=False
                )
                time.sleep(0.05)

        before = set(client.nthreads())
        table = lenient.inspect(
            FLAWED, tile=48, work=tmp_path, scheduler=cluster.scheduler_address, progress=kill_midway
        ).defects
        assert before != set(client.nthreads())
    assert_frame_equal(table, lenient.inspect(FLAWED).defects, check_exact=True)


def test_a_box_and_a_mask_keep_the_scans_positions_in_every_output(run, detector):
    np.save("scan.npy", FLAWED)
    np.save("mask.npy", rough_cylinder() & (np.indices(SHAPE)[0] < 40))
    detector.save("model")
    options = (
        "--voxel-size",
        "50um,20um,10um",
        "--roi",
        "22:,8:72,:",
        "--mask",
        "mask.npy",
        "--export",
        "tiff",
        "--export",
        "NRRD",
    )
    assert run("inspect", "scan.npy", "--model", "model", "--out", "out", *options)[0] == 0
    np.testing.assert_allclose(
        pl.read_csv("out/defects.csv").select("z", "y", "x"), [(1.6, 0.64, 0.48)], atol=0.01
    )
    labels = open_volume("out/labels.ome.zarr")
    assert (labels.spacing, labels.origin, labels.read()[10, 24, 48]) == (
        (0.05, 0.02, 0.01),
        (1.1, 0.16, 0),
        1,
    )
    exported, header = nrrd.read("out/labels.nrrd", index_order="C")
    np.testing.assert_array_equal(exported, labels.read())
    np.testing.assert_array_equal(
        tifffile.imread("out/labels.tif"), np.pad(exported, [(22, 0), (8, 8), (0, 0)])
    )
    assert (header["space origin"].tolist(), open_volume("out/probability.tif").spacing) == (
        [0, 0.16, 1.1],
        labels.spacing,
    )
    root = zarr.open("out/labels.ome.zarr", mode="r")
    assert root.attrs["multiscales"][0]["datasets"][1]["coordinateTransformations"][0]["scale"] == [
        0.1,
        0.04,
        0.02,
    ]
    np.testing.assert_array_equal(root["1"], labels.read().reshape(21, 2, 32, 2, 40, 2).max(axis=(1, 3, 5)))
    assert run("inspect", "scan.npy", "--out", "out", "--force", "--detector", "contrast")[0] == 0
    assert not Path("out/labels.nrrd").exists()


@pytest.mark.parametrize(
    "option", [("--roi", "0:99,:,:"), ("--roi", "1,2,3"), ("--export", "stl"), ("--device", "abacus")]
)
def test_a_bad_option_is_refused_before_any_work(run, option):
    np.save("scan.npy", FLAWED)
    code, _, errors = run("inspect", "scan.npy", "--out", "out", *option)
    assert (code, option[0][2:] in errors, Path("out").exists()) == (2, True, False)


def test_a_lazy_scan_is_never_asked_for_whole(detector, monkeypatch):
    class Slabs:
        shape, dtype, asked = FLAWED.shape, FLAWED.dtype, ()

        def __getitem__(self, box):
            self.asked += (FLAWED[box].shape[0],)
            return FLAWED[box]

    monkeypatch.setattr("flawlight.io.volume._SLAB", 80 * 80 * 8)
    assert len(detector.inspect(Volume(slabs := Slabs())).defects) == 3
    assert slabs.asked == (8,) * 8


@given(st.tuples(*[st.integers(1, 14)] * 3), st.integers(1, 9), st.integers(0, 99))
def test_capped_distances_equal_scipys(shape, reach, seed):
    mask = np.random.default_rng(seed).random(shape) < 0.02
    mask[0, 0, 0] = True
    expected = np.minimum(ndi.distance_transform_edt(~mask), reach) ** 2
    np.testing.assert_array_equal(squared_distances(mask, reach), expected.round())
