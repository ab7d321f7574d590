"""What the studies' pages share."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from flawlight.report.page import TEMPLATES
from flawlight.report.pictures import data_uri

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#999999")


def write_study(folder: Path, template: str, figures: dict[str, Figure], **values: Any) -> None:
    """Write each of the `figures` into `folder` as PNG, and a report.html from `template` that shows them."""
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=130)
    pictures = {name: data_uri(figure) for name, figure in figures.items()}
    page = TEMPLATES.get_template(template).render(pictures=pictures, **values)
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
