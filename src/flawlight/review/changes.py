"""What the page may change in a result: decisions, rules and signatures."""

import json
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Base64Bytes, BaseModel, BeforeValidator, ConfigDict

from flawlight.errors import InputError
from flawlight.report.document import file_name
from flawlight.report.inspection import Inspection
from flawlight.report.pdf import fontless, fontless_warning, pdf_bytes
from flawlight.review.session import Session
from flawlight.volumes.verdicts.rules import Rules, as_rules, read_rules
from flawlight.volumes.verdicts.words import key_words

if TYPE_CHECKING:
    from flawlight.lots.lot import Lot
    from flawlight.review.lots import LotBench

_DETAILS = {"part", "serial", "build", "material", "operator", "paper"}


def _typed_length(text: Any) -> Any:
    """Take a decimal comma for a point, since no diameter is typed with a separator of thousands."""
    if not isinstance(text, str):
        return text
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"“{text}” is not a number; give the diameter alone, without its unit") from None


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Upload(_Strict):
    """A file that the inspector chose."""

    name: str
    content: Base64Bytes


class NewDecision(_Strict):
    """The arguments of `Inspection.decide`."""

    action: Literal["confirm", "dismiss", "reclassify", "add", "clear", "pass", "fail", "undo"]
    name: str
    reason: str
    defects: list[int] = []
    gaps: list[int] = []
    kind: str | None = None
    place: list[float] | None = None
    size: Annotated[float | None, BeforeValidator(_typed_length)] = None
    check: int | None = None
    undoes: int | None = None
    revision: int | None = None
    """The one that was on the screen when the dialog was opened."""


class ScanPath(_Strict):
    """A request that says where the scan is now."""

    path: str


class Trial(_Strict):
    """A request to try rules without putting them in force."""

    rules: dict[str, Any]
    earlier: str = ""
    """The revision whose masks and meshes their zones use, if it is not the latest."""


class NewRules(Trial):
    """A request to put rules in force, with the inspector's name and reason."""

    name: str
    reason: str
    revision: int
    """The one whose rules were edited."""


class Issue(_Strict):
    """A request for the PDF."""

    revision: int
    """The one on the screen."""
    sign: bool
    name: str = ""
    reason: str = ""
    part: str = ""
    serial: str = ""
    build: str = ""
    material: str = ""
    operator: str = ""
    paper: str = "a4"
    logo: Upload | None = None
    certificate: Upload | None = None
    password: str = ""
    accepts_codes: bool = False
    """Whether the inspector has been told of any letters that have no font."""


def decide(session: Session, decision: NewDecision) -> dict[str, Any]:
    """Record a decision, and return the number of the defect that it `added`, if it did."""
    details = decision.model_dump(exclude={"revision"})
    result = session.change(lambda latest: latest.decide(**details), decision.revision)
    return {"added": result.record[-1].defects[0] if decision.action == "add" else None}


def locate_scan(session: Session, scan: ScanPath) -> None:
    """Open the scan at a path, which may be in the quotes that a file manager copies it with."""
    path = scan.path.strip().strip("\"'")
    session.locate(Path(os.path.expanduser(path)))  # noqa: PTH111, since Path's raises for an unknown user


def rules_in(upload: Upload) -> Rules:
    """Return the rules in an `upload`, with any file in them named as it was written there.

    Raises:
        InputError: If the file does not hold rules that can be used.
    """
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rules.toml")).write_bytes(upload.content)
        try:
            return read_rules(path, Path())
        except InputError as error:
            raise InputError(str(error).replace(str(path), upload.name)) from error


def read_rules_file(session: Session, upload: Upload) -> dict[str, Any]:
    """Return the keys of a rules file, whose zones may use only the files that the result has."""
    return _with_known_files(rules_in(upload), session.result).as_given()


def try_rules(session: Session, trial: Trial) -> dict[str, Any]:
    """Return the verdict that rules would give, and record nothing."""
    source = session.shown(vars(trial))
    rules = _with_known_files(typed_rules(trial.rules), source)
    verdict = _latest_with_zones_of(source, session.result).judge_in_kept_zones(rules)
    return {"verdict": verdict.outcome, "reasons": verdict.reasons}


def apply_rules(session: Session, new: NewRules) -> dict[str, Any]:
    """Put new rules in force, and return the verdict that they give.

    Raises:
        InputError: If the name or the reason is missing, the rules cannot be used or are those in force,
            or the result has changed.
    """
    if not (new.name.strip() and new.reason.strip()):
        raise InputError("a change of the rules needs the inspector's name and a reason")
    source = session.shown(vars(new))
    rules = _with_known_files(typed_rules(new.rules), source)

    def revised(latest: Inspection) -> Inspection:
        is_redrawn = source.placed and source.placed.redrawn(latest.placed)
        if latest.rules and rules.as_given() == latest.rules.as_given() and not is_redrawn:
            raise InputError("These are the rules in force, so there is nothing to apply.")
        return _latest_with_zones_of(source, latest).revise(rules, new.name, new.reason, kept_zones=True)

    return {"verdict": session.change(revised, new.revision).verdict}


def _latest_with_zones_of(source: Inspection, latest: Inspection) -> Inspection:
    return replace(latest, placed=source.placed)


def typed_rules(values: dict[str, Any]) -> Rules:
    """Return the rules with the `values` from a form. A refusal names a limit as the form does."""
    try:
        return as_rules(values)
    except InputError as error:
        keys = "|".join(key for key in Rules.model_fields if "_" in key or key == "forbidden")
        message = re.sub(r"^rules: (?:(zone|feature)s\.(.*)\.(?=\w+:))?", _place_words, str(error))
        message = re.sub(rf"\b({keys})\b", lambda key: f"the {key_words(key[0])}", message)
        message = re.sub("^holds no rule, so it would", "no limit is given, so these rules would", message)
        raise InputError(message[0].upper() + message[1:].replace(", in quotes", "")) from error


def _place_words(place: re.Match[str]) -> str:
    return f"in the {place[1]} “{place[2]}”, " if place[1] else ""


def _with_known_files(rules: Rules, result: Inspection) -> Rules:
    """Return the rules, with each mask or mesh replaced by the one of its name in the rules in force.

    So the page cannot have the server open a file of its choosing.
    """
    in_force = result.rules.places.values() if result.rules else ()
    known = {path.name: path for zone in in_force if (path := zone.mask or zone.mesh)}
    known |= {str(path): path for zone in in_force if (path := zone.mask or zone.mesh)}

    def known_as(path: Path, user: str) -> Path:
        if not (same := known.get(str(path)) or known.get(path.name)):
            raise InputError(
                f"{user} needs the file {path.name}, which the rules in force do not use; "
                "apply these rules with flawlight judge"
            )
        return same

    zones = dict(rules.zones)
    for name, zone in rules.zones.items():
        if path := zone.mask or zone.mesh:
            same = known_as(path, f"the zone {name}")
            zones[name] = zone.model_copy(update={"mask" if zone.mask else "mesh": same})
    machined = rules.machined and known_as(rules.machined, "machined")
    return rules.model_copy(update={"zones": zones, "machined": machined})


def _own_words(result: "Inspection | Lot") -> list[str]:
    """Return the text that users have put into a result."""
    named = json.dumps(result.rules and result.rules.as_given(), ensure_ascii=False)
    files = [file_name(result.scan.volume.name)] if isinstance(result, Inspection) else result.evidence.names
    return [named, *files, *(one.name + one.reason for one in result.record)]


def issue_pdf(session: "Session | LotBench", issue: Issue) -> bytes:
    """Return the customer's report, signed if that was asked for. A signed one is kept in the folder too."""
    logo, certificate = issue.logo and issue.logo.content, None
    if issue.certificate:
        from flawlight.io.certificates import Certificate

        certificate = Certificate(issue.certificate.content, issue.password)
    details: dict[str, Any] = issue.model_dump(include=_DETAILS) | {"logo": logo, "certificate": certificate}
    result = session.change(lambda latest: latest, issue.revision)
    texts = [*issue.model_dump(include=_DETAILS | {"name", "reason"}).values(), *_own_words(result)]
    if not issue.accepts_codes and (lacking := fontless("".join(texts))):
        raise InputError(f"{fontless_warning(lacking)} Nothing is signed yet. Press again to go on as it is.")
    content = pdf_bytes(result, **details)  # so that a bad detail is refused before anything is signed
    if issue.sign:
        named: dict[str, Any] = {"serial": issue.serial, "part": issue.part}
        result = session.change(
            lambda latest: latest.decide("sign", issue.name, issue.reason, **named), issue.revision
        )
        content = pdf_bytes(result, **details)
    result.register(content, keep=issue.sign)
    if isinstance(session, Session):
        session.write_report()
    return content
