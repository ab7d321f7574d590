"""A result to review, a server of the test's own for it, and a typist."""

import http.client
import json
import shutil
import threading
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np
import safetensors.numpy
import tifffile
from bracket import SIDE, VOXEL, added, as_scan, ball, box, density, drawing, pose
from playwright.sync_api import expect

from flawlight import VolumeDetector, open_volume
from flawlight.review.app import workbench_for
from flawlight.review.serving import Server

RULES = {"part": "<b>Bracket</b>", "max_diameter": "0.25 mm", "ignore_below": "0.2 mm"}
DESIGN = added(lambda p: box(p, -16, 11, -20, 20, -16, 16))  # thick enough to be accepted
PORES = [((-9, 3, -8), 2.8), ((-9, 14, -7), 2.2)]  # on the drawing, in voxels
ROI = np.s_[2:SIDE, 3:SIDE, 1:SIDE]
WHO = {"name": "A. Inspector", "reason": "Seen"}


@cache
def porous_bracket(base):
    """A box of a compressed scan of the bracket, with two pores and a block of lost voxels."""
    (home := base / "porous bracket").mkdir()
    porous = density(lambda p: np.max([DESIGN(p), *(-ball(p, *pore) for pore in PORES)], axis=0))
    grey = as_scan(porous).data.astype(np.float32)
    grey[tuple(slice(at - 1, at + 2) for at in in_scan((-9, -15, 8)).round().astype(int))] = np.nan
    tifffile.imwrite(home / "scan.tif", grey, compression="zlib")
    drawing(DESIGN).export(home / "bracket.stl")
    scan = open_volume(home / "scan.tif", VOXEL)
    result = VolumeDetector(detector="contrast").inspect(scan, cad=home / "bracket.stl", rules=RULES, roi=ROI)
    result.save(home / "result")
    (home / "scan.tif").rename(kept := base / "porous bracket.tif")
    return SimpleNamespace(folder=home / "result", scan=kept, grey=grey, result=result)


def in_scan(place):
    turn, middle = pose(0)
    return turn @ place + middle


def copied(inspected, home):
    """Copy a result and its scan into a folder, and return the result's new place."""
    shutil.copy(inspected.scan, home / "scan.tif")
    return Path(shutil.copytree(inspected.folder, home / "result"))


@contextmanager
def serving(folder):
    server = Server(workbench_for(folder))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield Client(server.guarded.port, server.guarded.token, server)
    finally:
        server.should_exit = True
        thread.join()


class Client:
    """Sends requests to a test's own server, with their paths and headers just as they are given."""

    def __init__(self, port, token, server=None):
        self.port, self.token, self.server = port, token, server
        self.origin = f"http://127.0.0.1:{port}"
        self.address = f"{self.origin}/{token}/"

    def send(self, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return SimpleNamespace(status=response.status, body=response.read(), headers=response.headers)

    def get(self, name, /, **query):
        return self.send(f"/{self.token}/parts/0/{name}?{urlencode(query)}")

    def post(self, name, /, **values):
        return self.send(f"/{self.token}/parts/0/{name}", json.dumps(values), {"Origin": self.origin})

    def json(self, name, **query):
        return json.loads(self.get(name, **query).body)

    def plane(self, axis, index, **query):
        whole = {"row": 0, "row_end": SIDE, "column": 0, "column_end": SIDE}
        return safetensors.numpy.load(self.get("plane", axis=axis, index=index, **whole | query).body)

    def settled(self):
        """Wait until the scan is checked, as a decision does, and return the status."""
        self.post("decide", action="undo", undoes=99, **WHO)
        return self.json("status")


def decide(page, key, *texts):
    """Press a key, type into one field after another, and wait until the dialog has been taken."""
    page.keyboard.press(key)
    expect(page.locator("dialog[open]")).to_be_visible()
    for count, text in enumerate(texts, 1):
        page.keyboard.type(text)
        page.keyboard.press("Tab" if count < len(texts) else "Enter")
    expect(page.locator("dialog[open]")).to_have_count(0)
