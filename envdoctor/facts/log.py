"""What all events of a log have in common, and what the log shows of its machine."""

from dataclasses import dataclass

from envdoctor.model.fact import Fact
from envdoctor.model.finding import row
from envdoctor.model.record import record


@dataclass(frozen=True)  # quicker to make than a record, and a log has millions
class LogLine:
    """A line of the log without its prefixes, as a finding quotes it."""

    number: int
    text: str

    def row(self) -> str:
        """A line of evidence."""
        return row(f"Line {self.number}", self.text.strip())


@record
class LogSystem(Fact, key="log.system"):
    """Where the log was printed. An empty field means that the log does not show it."""

    platform: str = ""  # as sys.platform: linux, win32 or darwin
    family: str = ""  # as System.family: debian, fedora, ...
    installer: str = ""  # pip, uv, conda, poetry or pixi
    gpu_vendor: str = ""  # nvidia, amd or intel
