"""Read what a report says."""

import io

from pypdf import PdfReader


def pages_of(pdf):
    return [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf)).pages]
