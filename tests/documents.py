"""Read what a report says."""

import base64
import io

import numpy as np
from PIL import Image
from pypdf import PdfReader

from flawlight.report.page import inspection_page


def pages_of(pdf):
    return [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf)).pages]


def drawn_on(canvas):
    """Return the RGBA of a canvas in a browser, once any drawing that is due has been done."""
    uri = canvas.evaluate("one => new Promise(done => requestAnimationFrame(() => done(one.toDataURL())))")
    return picture_from(uri)


def picture_from(uri):
    return np.array(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))), int)


def cut_face(picture):
    """Return where the 3D view shows material that has been cut through."""
    return (np.abs(picture - (107, 115, 128, 255)) <= 1).all(axis=2)


def undrawn(key):
    """Return a stand-in for `inspection_page`, whose full page gives only one `key` of the summary."""

    def page(result, summary, is_short, in_batch):
        return inspection_page(result, summary, True, in_batch) if is_short else f"full {summary[key]}"

    return page
