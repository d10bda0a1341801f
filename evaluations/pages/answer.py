"""The result in a sentence that needs no statistics: what a list finds, or how far it misses."""

import math

from evaluations.report.schema import Criterion, ModelReport, Report
from evaluations.report.wording import Names, counted, is_unjudged, title_of, whole
from metrics_core.registry import FOR_HEAVY_TAILS
from tessera_core.declarations import UNKNOWN_TYPE
from tessera_core.wording import figures, plural

_LIST_METRIC = "precision@list"
_ERROR_METRIC = "mae"
_FUZZ = 1e-6  # A count that came from a rate is not quite whole.


def answer(names: Names, entity_type: str) -> str:
    """About the first label, against the hardest comparator or else the hardest check.

    Empty unless every such reference could be judged: a figure must not outrun the verdict.
    """
    report, label = names.report, names.report.evaluation_basis.labels[0]
    rivals = [each.arm for each in report.comparators or names.criteria]
    cuts = next((each.cuts for each in names.lists if each.label == label.label and each.cuts), {})
    noun = _plural(entity_type)
    if not isinstance(report, ModelReport):
        lists = {arm: cut for arm in rivals if (cut := cuts.get(arm, {}).get(_LIST_METRIC))}
        if not (lists and label.task == "binary"):
            return ""
        arm, cut = max(lists.items(), key=lambda pair: pair[1].positives / pair[1].n_top)
        found = f"{plural(round(cut.positives), 'case')} of “{label.name}”"
        return f"In a list of {whole(cut.n_top)} {noun}, {names.arm(arm)} finds {found}."

    # The mean miss rewards the median, so on skewed amounts it can contradict these.
    if any(
        each.label == label.label and each.metric in FOR_HEAVY_TAILS
        for each in counted(names.criteria)
    ):
        return ""
    metric = _ERROR_METRIC if label.task == "regression" else _LIST_METRIC
    compared = [
        each
        for each in names.compared
        if (each.label, each.metric, each.of_class) == (label.label, metric, None)
        and each.arm in rivals
    ]
    if not rivals or {each.arm for each in compared if not is_unjudged(each)} != set(rivals):
        return ""
    if label.task == "regression":
        hardest = max(compared, key=lambda each: each.delta or 0)
        sentence = _errors(report.model.name, names.arm(hardest.arm), label.name, hardest)
        return _under_the_verdict(report, sentence, is_a_gain=(hardest.delta or 0) < 0)
    if not cuts:
        return ""
    hardest = min(compared, key=lambda each: each.delta or 0)
    size = cuts[hardest.arm][_LIST_METRIC].n_top
    low, high = (bound * size for bound in hardest.delta_ci95 or ())
    more = round((hardest.delta or 0) * size)
    found = f"{_more(more)} {'case' if abs(more) == 1 else 'cases'}" if more else "as many cases"
    sentence = (
        f"In a list of {whole(size)} {noun}, {report.model.name} finds {found} of “{label.name}” "
        f"{'than' if more else 'as'} {names.arm(hardest.arm)} "
        f"({_range(math.floor(low + _FUZZ), math.ceil(high - _FUZZ))})."
    )
    return _under_the_verdict(report, sentence, is_a_gain=more > 0)


def _under_the_verdict(report: Report, sentence: str, *, is_a_gain: bool) -> str:
    """This is the sentence that gets quoted, so a gain never stands without a verdict against."""
    if is_a_gain and report.verdict and report.verdict.overall != "pass":
        return f"{title_of(report)}, although {sentence[0].lower()}{sentence[1:]}"
    return sentence


def _errors(model: str, reference: str, label: str, criterion: Criterion) -> str:
    value, low, high = figures(criterion.delta or 0, criterion.delta_ci95 or (), signed=True)

    def by(signed: str) -> str:
        return f"{signed[1:]} {'less' if signed[0] == '-' else 'more'}"

    return (
        f"On average, {model} misses “{label}” by {by(value)} than {reference} does "
        f"(from {by(low)} to {by(high)})."
    )


def _more(count: int) -> str:
    return f"{abs(count):,} {'fewer' if count < 0 else 'more'}"


def _range(low: int, high: int) -> str:
    if low >= 0 or high <= 0:
        return "{:,} to {:,}".format(*sorted([abs(low), abs(high)]))
    return f"from {_more(low)} to {_more(high)}"


def _plural(entity_type: str) -> str:
    """An entity type is any word, in any language, so only the usual ones are bent."""
    usual = ("account", "client", "customer", "lead", "member", "patient", "subscriber", "user")
    if entity_type.lower() in usual:
        return f"{entity_type.lower()}s"
    return "entities" if entity_type == UNKNOWN_TYPE else f"“{entity_type}” entities"
