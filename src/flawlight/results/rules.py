"""A revision's rules as a file, with their zones' masks and meshes and with what judging worked out."""

from dataclasses import replace

from flawlight.io import Volume
from flawlight.tiles.packs import Pack, Packer
from flawlight.volumes.verdicts.memory import Memory
from flawlight.volumes.verdicts.rules import Zone, checked_rules
from flawlight.volumes.verdicts.zones import PlacedRules


def pack_rules(placed: PlacedRules, evidence: str) -> bytes:
    """Return the file, for the result whose detector's output has the checksum `evidence`."""
    packer, zones = Packer(), []
    for index, zone in enumerate(placed.zones):
        if zone.mask is not None:
            packer.add_painter(f"mask/{index}", zone.mask)
        if zone.mesh:
            packer.add_mesh(f"mesh/{index}", zone.mesh[0])
        packer.add_arrays(f"box/{index}", {"ends": zone.box})
        zones.append({"mask": zone.mask_checksum, "mesh_unit": zone.mesh and zone.mesh[1]})
    for key, arrays in sorted(placed.memory.known.copy().items()):
        packer.add_arrays(f"known/{key}", arrays)
    packer.add_json("rules", {"evidence": evidence, "rules": placed.rules.as_given(), "zones": zones})
    return packer.finished()


def unpack_rules(pack: Pack, given: dict, evidence: str, volume: Volume) -> PlacedRules:
    """Return the rules in a file, which must be those `given`. No zone's own file is opened."""
    header = pack.json("rules")
    pack.require((header["evidence"], header["rules"]) == (evidence, given), "the result that it is for")
    memory = Memory({key: pack.arrays(f"known/{key}") for key in pack.names("known/")})
    placed, zones = PlacedRules.of(checked_rules(given, str(pack.path)), volume, memory), []
    for index, (zone, entry) in enumerate(zip(placed.zones, header["zones"], strict=True)):
        if isinstance(zone.limits, Zone) and zone.limits.mask:
            zone = replace(zone, mask=pack.painter(f"mask/{index}"), mask_checksum=entry["mask"])
        if isinstance(zone.limits, Zone) and zone.limits.mesh:
            zone = replace(zone, mesh=(pack.mesh(f"mesh/{index}"), entry["mesh_unit"]))
        zones.append(replace(zone, box=pack.arrays(f"box/{index}")["ends"].reshape(2, 3)))
    return replace(placed, zones=zones)
