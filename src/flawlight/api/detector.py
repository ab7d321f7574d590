"""The detector for CT scans."""

from flawlight.api.estimator import Detector
from flawlight.api.inspector import Inspector


class VolumeDetector(Inspector, Detector):
    """Learns what sound material looks like, and finds what differs from it.

    It works with scikit-learn's `get_params`, `set_params` and `clone`.

    Args:
        seed: Fixes every random choice.
        detector: "network", "contrast", or an autoencoder: "fnn", "qfnn", "3d-cnn" or "3d-qcnn".
        network: A module of your own, which is taught in place of the default network. It maps
            (batch, 1, z, y, x), with sides that are multiples of 4, to logits of the same shape, and must see
            no further than 16 voxels. It is copied, and starts from its own weights.
        layers: "pyramid", "butterfly", "brick", "x" or "plain". By default, the detector's own.
        method: "bayesian", "low-rank", "point", "dropout", "ensemble", "langevin" or "laplace".
        score: What an autoencoder judges a block by: "peak" or "error".
        variational: Whether an autoencoder's latent space is variational.
        steps: Training steps. By default they follow from the detector and the amount of material.
        draws: How many of the posterior's draws score a scan.
        tempering: What each voxel that the network is shown counts for against the prior. Below 1, the prior
            weighs more. The autoencoders do not use it.

    Raises:
        InputError: If an option cannot be used, alone or with the others.

    Examples:
        >>> import numpy as np
        >>> scan = np.random.default_rng(0).normal(100, 2, (40, 40, 40))
        >>> scan[19:22, 9:12, 29:32] -= 50
        >>> result = VolumeDetector(detector="contrast").inspect(scan)
        >>> result.defects["kind"].to_list(), int(result.labels[20, 10, 30])
        (['pore'], 1)
    """
