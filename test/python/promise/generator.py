"""Makes the graph of a seed, and runs it beside stock ONNX Runtime."""

import warnings
from collections import Counter
from dataclasses import dataclass, field

import dcnops
import numpy as np

from . import gathers, layers, reorders
from .mutations import mutate
from .operators import operators
from .reference import Reference, run
from .routes import Route
from .subject import pick

FAMILIES = layers.FAMILIES | gathers.FAMILIES | reorders.FAMILIES | {"operators": operators}
# The cheap ones have more weight.
WEIGHTS = {"convolution": 2, "dcnv3": 2, "attention": 1, "decoder": 3, "window": 3, "points": 2}
WEIGHTS |= {"lone": 2, "node": 4, "operators": 4, "module": 2, "projected": 2}
WEIGHTS |= dict.fromkeys(gathers.FAMILIES, 1)


@dataclass
class Outcome:
    title: str
    counts: Counter = field(default_factory=Counter)
    faults: dict = field(default_factory=dict)
    """The first of each kind."""
    remarks: list = field(default_factory=list)

    def __str__(self):
        return "\n    ".join([self.title, *(f"{kind}: {it}" for kind, it in self.faults.items())])


class Case:
    def __init__(self, seed, family=None, mutation=None):
        random = np.random.default_rng(seed)
        self.family = family or pick(random, *Counter(WEIGHTS).elements())
        is_layer = self.family != "operators"
        self.route = Route.draw(random, changes_opset=not is_layer)
        if (self.family, self.route.name) == ("projected", "file"):  # which keeps the order
            self.route.name = "plugin"
        count = pick(random, 0, 1, 1, 1, 2, 2) if is_layer else 0
        self.subject, self.mutations = mutate(
            FAMILIES[self.family](random), count, random, mutation
        )
        self.title = f"seed {seed}: {self.family}, {self.route}, {self.mutations or 'unmutated'}"
        try:
            self.reference = Reference(self.subject.model)
        except Exception:  # ONNX Runtime's errors have no common base
            self.answers = []
            return
        answers = [
            (each, self.reference.answer(each.feeds)) for each in self.subject.trials(random)
        ]
        self.answers = [(trial, answer) for trial, answer in answers if answer is not None]

    def check(self):
        outcome = Outcome(self.title)
        if not self.answers:
            outcome.counts["not run by stock"] += 1
            return outcome
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                hosts, nodes = self.route.open(self.subject.for_us(), self.answers[0][0].feeds)
            except Exception as error:
                if self._is_refusal(error):
                    outcome.counts["opset refused"] += 1
                    outcome.remarks.append(str(error))
                    return outcome
                outcome.faults["does not convert"] = f"{error!r:.400}"
                hosts, nodes = {}, None
        outcome.remarks += [str(warning.message) for warning in caught]
        outcome.counts.update(["graphs", f"graphs of {self.family}"])
        self._count_nodes(outcome, nodes)
        is_limited = any(warning.category is RuntimeWarning for warning in caught)
        for host, start in hosts.items():
            try:
                session = start()
            except Exception as error:
                if is_limited:
                    outcome.counts["hosts ruled out by a warning"] += 1
                else:
                    outcome.faults.setdefault("does not load", f"{host}: {error!s:.400}")
            else:
                self._compare(outcome, host, session)
        return outcome

    def _is_refusal(self, error):
        changes_opset = self.route.opset or self.route.name == "standard" or self.subject.foreign
        return changes_opset and isinstance(error, dcnops.ModelError) and "opset" in str(error)

    def _count_nodes(self, outcome, nodes):
        # The answer is then right, but only because the session has caught a fault of ours.
        for remark in outcome.remarks:
            if remark.startswith("the model runs as it is"):
                outcome.faults["gives up"] = remark
        becomes = self.subject.becomes
        if nodes is None or becomes is None:
            return
        is_fused = len(nodes) == 1 and nodes[0] in becomes
        outcome.counts["fused" if is_fused else "stepped down" if nodes else "left"] += 1
        if not (is_fused or self.mutations):
            outcome.faults["not replaced"] = f"it has {nodes}: {outcome.remarks}"

    def _compare(self, outcome, host, session):
        for trial, expected in self.answers:
            outcome.counts["runs"] += 1
            actual = run(session, trial.feeds)
            if trial.name == "empty" and _are_other_empties(actual, expected):
                outcome.counts["empty results of another shape"] += 1
            elif found := self.reference.judge(actual, expected, trial.feeds, self.route.optimise):
                kind = found[0] + " when empty" * (trial.name == "empty")
                outcome.faults.setdefault(kind, f"{host}, {trial}: {found[1]}")
                if trial.name != "empty":
                    return


def _are_other_empties(actual, expected):
    """A Reshape reads a size of 0 as "keep", so the original can move the empty axis."""
    if isinstance(actual, Exception) or any(each.size for each in (*actual, *expected)):
        return False
    return [each.shape for each in actual] != [each.shape for each in expected]
