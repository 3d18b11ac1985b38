"""Take out of a remedy what is meant for another platform, and what the input shows was already tried."""

from raydoctor.facts.circumstances import Circumstances
from raydoctor.rules.advice.windows import for_windows
from raydoctor.text.lazy_regex import lazy_regex

_SENTENCE = lazy_regex(r"(?s)(?:`[^`]*`|.)+?(?:[.!?](?:\s+|$)|$)")
# What each aside is meant for, and what in an input rules that out.
_ASIDES = {
    ("kubernetes", "slurm"): lazy_regex(
        r"^On Kube(?:rnetes|Ray)\b(?s:.*)| \(on Kube(?:rnetes|Ray)\b[^()]*\)"
    ),
    ("slurm", "kubernetes"): lazy_regex(r"^(?:On|Under) Slurm\b(?s:.*)"),
    ("verl", "frames"): lazy_regex(r"^In verl\b(?s:.*)"),
}
_GPU_TOOLS = {"rocm": "rocm-smi", "ascend": "npu-smi info", "xpu": "xpu-smi"}
_SETTING = lazy_regex(r"(?<![\w.-])([\w.-]{3,})=([\w.:/*-]+)")
# A sentence that names a setting in order to undo it, or to explain it.
_IS_NO_PROPOSAL = lazy_regex(r"(?i)\b(?:remove|unset|instead|not|because|than)\b")


def fitted(remedy: str, shown: Circumstances) -> str:
    sentences = _SENTENCE.findall(remedy)
    for (meant_for, other), aside in _ASIDES.items():
        if any(map(aside.search, sentences)) and shown.has(other) and not shown.has(meant_for):
            sentences = [aside.sub("", sentence) for sentence in sentences]
    # A Windows laptop is often only the client of a cluster on Linux.
    if shown.has("windows") and not (shown.has("unix") or shown.has("client")):
        sentences = for_windows(sentences)
    text = "".join(_untried(sentence, shown) for sentence in sentences).strip()
    tools = (tool for device, tool in _GPU_TOOLS.items() if "`nvidia-smi`" in text and shown.has(device))
    return text.replace("`nvidia-smi`", f"`{next(tools, 'nvidia-smi')}`")


def _untried(sentence: str, shown: Circumstances) -> str:
    """Keep the alternatives of a sentence whose settings are not all in effect."""

    def was_tried(clause: str) -> bool:
        settings = [pair for code in clause.split("`")[1::2] for pair in _SETTING.findall(code)]
        return bool(settings) and all(shown.sets(*pair) for pair in settings)

    clauses = sentence.rstrip().removesuffix(".").split(", or ")
    kept = [clause for clause in clauses if _IS_NO_PROPOSAL.search(clause) or not was_tried(clause)]
    if len(kept) == len(clauses):
        return sentence
    text = ", or ".join(kept)
    return text and f"{text[0].upper()}{text[1:]}. "
