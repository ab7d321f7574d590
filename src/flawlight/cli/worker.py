"""Runs one command for the station: within its folders, telling it of progress, and only while it lives."""

import _thread
import json
import os
import sys
import threading
import time
from functools import lru_cache
from pathlib import Path

from flawlight.cli import main
from flawlight.cli.terminal import LISTENERS
from flawlight.io.confinement import confined
from flawlight.station.workers import PROGRESS

_GRACE = 2.0  # seconds in which an interrupted command may take away its temporary files


def _end_with_the_station() -> None:
    os.read(0, 1)
    _thread.interrupt_main()
    time.sleep(_GRACE)
    os._exit(1)


@lru_cache(1)  # so that nothing is told twice in a row
def _tell(stage: str, share: float) -> None:
    sys.stdout.write(f"{PROGRESS}{json.dumps([stage, share])}\n")


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_station, daemon=True).start()
    LISTENERS.append(lambda stage, done, total: _tell(stage, round(done / (total or 1), 2)))
    with confined([Path(root) for root in json.loads(sys.argv.pop(1))]):
        main()
