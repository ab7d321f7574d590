"""A job: a folder of plain files, and the two commands that work on it."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ConfigDict, Field

from flawlight.errors import InputError
from flawlight.io.confinement import allowed
from flawlight.io.failures import expecting
from flawlight.io.headers import decoded
from flawlight.io.outputs import write_file
from flawlight.settings import checked

SETTINGS, RULES, MODEL = "job.toml", "rules.toml", "model.safetensors"
INBOX, RESULTS, LOG = "inbox", "results", "log.txt"

_VERSION = 1


class Settings(BaseModel):
    """What `job.toml` holds. Its paths start from the job's folder."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = _VERSION
    references: tuple[str, ...] = ()
    drawing: str = ""
    inbox: str = INBOX
    voxel_size: str = ""
    pattern: str = ""
    settle: float = Field(5, ge=0, le=3600)
    is_paused: bool = False


@dataclass(frozen=True)
class Job:
    """A job as its folder held it when it was read."""

    folder: Path
    settings: Settings
    rules_changed: int = 0
    """When the rules were last written, so that a job with new ones is another."""

    @staticmethod
    def read(folder: Path) -> "Job":
        """Return the job in a `folder`.

        Raises:
            InputError: If its settings cannot be read, or are from a newer Flawlight.
        """
        path = allowed(folder / SETTINGS)
        with expecting(path, "the job"):
            values = tomllib.loads(decoded(path.read_bytes()))
            if values.get("format_version", _VERSION) > _VERSION:
                raise InputError(f"{path}: was written by a newer Flawlight; upgrade Flawlight")
            changed = allowed(folder / RULES).stat().st_mtime_ns
        return Job(folder, checked(Settings, **values), changed)

    def write(self, rules: dict[str, Any] | None = None) -> None:
        """Write any new `rules`, and then the settings, without which a folder is no job."""
        if rules is not None:
            write_file(self.folder / RULES, tomli_w.dumps(rules).encode())
        write_file(self.folder / SETTINGS, tomli_w.dumps(self.settings.model_dump()).encode())

    @property
    def needs_a_fit(self) -> bool:
        """Whether it has reference scans, but no model of them yet."""
        return bool(self.settings.references) and not (self.folder / MODEL).exists()

    @property
    def fit_command(self) -> list[str]:
        """The arguments of `flawlight` that fit its model, in its folder."""
        own = self.settings
        return [
            "fit",
            *_options(out=MODEL, cad=own.drawing, voxel_size=own.voxel_size),
            "--",
            *own.references,
        ]

    @property
    def watch_command(self) -> list[str]:
        """Likewise those that inspect what arrives in its inbox. A model has the drawing in it."""
        own, has_model = self.settings, bool(self.settings.references) or (self.folder / MODEL).exists()
        known = {"model": MODEL} if has_model else {"cad": own.drawing}
        options = _options(out=RESULTS, rules=RULES, **known, voxel_size=own.voxel_size, pattern=own.pattern)
        return ["inspect", "--watch", *options, f"--settle={own.settle:g}", "--", own.inbox]


def _options(**values: str) -> list[str]:
    """Each is one word, so that no value can be taken for another option."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value]
