"""One inspection with a drawing and a PDF. `make oldest` runs it with the oldest dependencies."""

import errno
import sys
from pathlib import Path
from unittest.mock import patch

import bracket
import pytest
import tifffile
from drawing_files import mesh_object, model, write_3mf

from flawlight import Inspection
from flawlight.cli import main
from flawlight.io.locking import locked

MODEL = Path(__file__).parents[1] / "tests" / "data" / "model-3.safetensors"


def test_a_porous_part_is_rejected_and_reported(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def exit_code(command: str, *more: str) -> object:
        monkeypatch.setattr(sys, "argv", ["flawlight", *command.split(), *more])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0

    monkeypatch.chdir(tmp_path)
    scan = bracket.scan(bracket.cut(lambda places: bracket.ball(places, (-9, 8, -8), 3)), 4)
    tifffile.imwrite("scan.tif", scan.data)
    in_microns = mesh_object(1, (1000 * bracket.drawing().vertices, bracket.drawing().faces))
    write_3mf("part.3mf", model(in_microns, 'objectid="1"', attributes='unit="micron"'))
    Path("rules.toml").write_text('max_diameter = "0.3 mm"\nmax_deviation = "0.3 mm"\n')

    options = "--voxel-size 0.1mm --cad part.3mf --rules rules.toml --out result"
    assert exit_code(f"inspect scan.tif {options} --model", str(MODEL)) == 3
    (pore,) = Inspection.load("result").defects.rows(named=True)
    assert [pore[key] for key in ("diameter", "cad_z", "cad_y", "cad_x")] == pytest.approx(
        [0.6, -0.9, 0.8, -0.8], abs=bracket.VOXEL
    )
    assert exit_code("report result --pdf report.pdf") == 0
    assert Path("report.pdf").read_bytes().startswith(b"%PDF")


def test_a_disk_without_locks_is_not_taken_for_a_busy_one(tmp_path: Path) -> None:
    with patch("fcntl.flock", side_effect=OSError(errno.ENOLCK, "No locks available")), locked(tmp_path):
        (tmp_path / "result").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["result"]
