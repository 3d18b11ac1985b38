"""Logs that could not be cut where they lie. They are held in memory, and cut here by the same rules."""

from collections.abc import Iterator, Sequence

from raydoctor.bundle import cuts
from raydoctor.probe import excerpts
from raydoctor.probe.logs import SIZE_CAP, USER_OUTPUT
from raydoctor.probe.protocol import Output
from raydoctor.probe.traces import BANNERS, crash_traces
from raydoctor.redact.search import Scanner

_GAP = cuts.marker(None)


class HeldLog(excerpts.Log):
    """`content` has a cut's marker where lines were never fetched, for the reason in `why_short`."""

    def __init__(self, name: str, content: bytes, weight: float, traces_only: bool, why_short: str) -> None:
        super().__init__(name, len(content), weight)
        self.content, self.traces_only, self.why_short = content, traces_only, why_short

    def read(self, start: int, end: int) -> bytes:
        return self.content[start:end]

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        yield self.read(start, end)

    def count_lines(self, start: int, end: int) -> int | None:
        spans_gap = self.content.find(_GAP[:-1], start, end) >= 0
        return None if spans_gap else self.content.count(b"\n", start, end)


def send_logs(logs: list[HeldLog], budget: int | None, literals: Sequence[str], output: Output) -> list[str]:
    """Send what fits the budget, as the probe would. Returns what the user should be told."""
    private = [log for log in logs if log.traces_only]
    public: list[excerpts.Log] = [log for log in logs if not log.traces_only]
    _search(private, [*BANNERS, *excerpts.MARKERS])
    for log in private:
        log.kept = crash_traces(log)
    if budget is None or excerpts.fits_whole(public, budget):
        for whole in public:
            whole.kept = [(0, whole.size)]
    else:
        _search([log for log in logs if not log.traces_only], [*map(str.encode, literals), *excerpts.MARKERS])
        excerpts.choose(public, budget)
    for log in logs:
        if log.kept:
            _send(log, output)
    left_out = sum(1 for log in public if log.size and not log.kept)
    return [f"{left_out} files did not fit the {SIZE_CAP}"] if left_out else []


def _search(logs: list[HeldLog], literals: list[bytes]) -> None:
    if not logs:
        return
    literals = list(dict.fromkeys(literals))
    scanner = Scanner(literals, literal=True)
    for log in logs:
        for end, index in scanner.scan(log.content):
            log.note(literals[index], end - len(literals[index]))


def _send(log: HeldLog, output: Output) -> None:
    output.log_start(log.name, None if _GAP in log.content else log.size, None)
    for piece in log.pieces():
        if isinstance(piece, excerpts.Cut):
            output.log_cut(piece.lines, USER_OUTPUT if log.traces_only else SIZE_CAP)
            continue
        for index, part in enumerate(piece.split(_GAP)):
            if index:
                output.log_cut(None, log.why_short)
            output.log_data(part)
    output.log_end()
