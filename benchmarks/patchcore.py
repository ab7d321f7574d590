"""anomalib's PatchCore, as the peer of `benchmarks/images.py speed`. It runs in an environment of its own:

    python -m venv PEER && PEER/bin/pip install anomalib openvino nncf onnx onnxscript

    PEER/bin/python benchmarks/patchcore.py fit FOLDER IMAGE...   writes the FORMS of one model into FOLDER
    PEER/bin/python benchmarks/patchcore.py score FILE            answers each path on its input with a line

Its settings are anomalib's defaults: Wide ResNet-50-2 at 256 x 256, and a tenth of the patches. An answer
holds the CPU seconds from file to score, and the score.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

FORMS = {"float": "weights/openvino/model.xml", "int8": "int8.xml"}
"""OpenVINO runs the first in bfloat16 where the processor has instructions for that."""

_SIDE = 256


def fit(folder: Path, paths: list[str]) -> None:
    import nncf
    import openvino
    import torch
    from anomalib.models import Patchcore

    torch.manual_seed(0)
    images = [_pixels(path) for path in paths]
    peer = Patchcore(post_processor=False)  # which would clip the scores, and so lower the AUROC
    peer.model.train().feature_extractor.eval()
    for image in images:
        peer.model(peer.pre_processor(torch.from_numpy(image)))
    peer.fit()
    model = openvino.Core().read_model(peer.to_openvino(folder, input_size=(_SIDE, _SIDE)))
    model.reshape([1, 3, _SIDE, _SIDE])
    openvino.save_model(nncf.quantize(model, nncf.Dataset(images)), folder / FORMS["int8"])


def score(file: Path) -> None:
    """It calls OpenVINO itself and with a fixed shape, which is quicker than anomalib's inferencer."""
    import openvino

    model = openvino.Core().read_model(file)
    model.reshape([1, 3, _SIDE, _SIDE])
    settings = {"INFERENCE_NUM_THREADS": 1, "PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
    request = openvino.compile_model(model, "CPU", settings).create_infer_request()
    for line in sys.stdin:
        start = time.process_time()
        found = request.infer(_pixels(line.rstrip("\n")), share_outputs=True)["pred_score"].item()
        print(time.process_time() - start, found, flush=True)


def _pixels(path: str) -> np.ndarray:
    from PIL import Image

    image = Image.open(path).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR).convert("RGB")
    return np.ascontiguousarray(np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 255)


if __name__ == "__main__":
    os.environ["CI"] = "true"  # OpenVINO and NNCF then send no statistics of their use
    command, target, *rest = sys.argv[1:]
    fit(Path(target), rest) if command == "fit" else score(Path(target))
