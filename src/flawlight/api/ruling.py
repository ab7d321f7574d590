"""A user's rules, checked against a scan before it is inspected."""

import os
from pathlib import Path
from typing import Any

from flawlight.arrays.boxes import Box
from flawlight.errors import InputError
from flawlight.io import Volume, open_volume
from flawlight.io.scans.cropping import cropped
from flawlight.tiles.staging import stage_mask
from flawlight.tiles.work import Work
from flawlight.volumes.verdicts.rules import Rules, checked_rules, read_rules
from flawlight.volumes.verdicts.zones import WHOLE_PART, Placed, check_units

GivenRules = Rules | dict[str, Any] | str | os.PathLike[str]


def as_rules(rules: GivenRules) -> Rules:
    if isinstance(rules, Rules):
        return rules
    return checked_rules(rules, "rules") if isinstance(rules, dict) else read_rules(Path(rules))


def place_zones(work: Work, rules: Rules, whole: Volume, roi: Box | None) -> list[Placed]:
    if whole.first_layer is not None:
        raise InputError(
            f"{whole.name}: is melt-pool data, whose indications are not defects that rules can judge"
        )
    volume = cropped(whole, roi) if roi else whole
    check_units(rules, volume)
    zones = [Placed.of(WHOLE_PART, rules, volume)] if rules.names else []
    for index, (name, zone) in enumerate(rules.zones.items()):
        mask = zone.mask and like_scan(open_volume(zone.mask), whole, roi)
        zones.append(
            Placed.of(
                name, zone, volume, mask and stage_mask(work, f"zone-{index}", mask.data, mask.name).voxels
            )
        )
    return zones


def like_scan(mask: Volume, scan: Volume, roi: Box | None) -> Volume:
    if mask.shape != scan.shape:
        raise InputError(f"{mask.name}: the mask has shape {mask.shape}, but the scan has {scan.shape}")
    return cropped(mask, roi) if roi else mask
