"""One region's way to a node of ours, or to the reason why it is left."""

import contextlib
from collections.abc import Sequence
from types import ModuleType

from dcnops._convert.analysis.budget import Budget, Exhausted
from dcnops._convert.analysis.normal import NormalForm, border_of
from dcnops._convert.patterns import aggregation, attention, convolution, scattered
from dcnops._convert.patterns.match import Match
from dcnops._convert.patterns.regions import Region
from dcnops._convert.patterns.samplers import Unrelated
from dcnops._convert.patterns.sums import SampleSum
from dcnops._convert.proof.algebra import Differs
from dcnops._errors import Refusal
from dcnops._graph.editor import Editor, Site
from dcnops._graph.query import name_of
from dcnops._schema import BORDERS

_MOST_CHECKED = 4


class Attempt:
    def __init__(self, editor: Editor, region: Region, kinds: Sequence[ModuleType]) -> None:
        self.region, self._editor, self._kinds = region, editor, kinds
        self.kind: ModuleType | None = None
        """What it looks most like."""
        self.is_miss = False
        """Whether it looks deformable, and is left."""
        self._fused: Site | None = None
        self._reason: Refusal | None = None
        node = region.end.producer()
        assert node is not None
        self._name = name_of(node)

    def site(self) -> Site:
        spelling = "gathers" if self.region.has_gathers else "GridSample"
        site = Site(self._name, f"{self.kind.NAME if self.kind else 'sum'} as {spelling}")
        if self._reason:
            hint = "; if it is for one size only, give --input-shape"
            site.reason = f"{self._reason}{hint if self._editor.shapes.dynamic else ''}"
        return site

    def fuse(self, budget: Budget) -> Site | None:
        shapes = self._editor.shapes
        with contextlib.suppress(Exhausted):  # finding the cause of a miss takes steps too
            if self._fuse([NormalForm(shapes, trace, budget) for trace in shapes.traces]):
                return self._fused
        if budget.is_spent:
            self.is_miss, self._reason = True, Exhausted()
        return None

    def _fuse(self, forms: list[NormalForm]) -> bool:
        seen: list[list[int]] = []
        for sees_copies in (True, False):
            try:
                readings = SampleSum.readings(forms, self.region, sees_copies)
            except Unrelated:
                return False
            except Refusal as reason:
                self._note(reason, None, self.region.is_suspect and not seen)
                continue
            total = readings[0]
            if (outline := [total.filters, total.plane.max(), total.point.max()]) in seen:
                break  # there were no copies
            seen.append(outline)
            try:
                self._replace(readings)
            except Refusal as reason:
                if forms[0].budget.is_spent:
                    break
                is_weighted = total.is_free and bool(total.terms.masks)
                is_web = self.region.has_gathers and self.region.is_suspect
                self._note(reason, self._likeness(total), total.has_window or is_weighted or is_web)
            else:
                return True
        return False

    def _note(self, reason: Refusal, kind: ModuleType | None, is_suspect: bool) -> None:
        if is_suspect and not self.is_miss:
            self.is_miss, self.kind, self._reason = True, kind, reason

    def _likeness(self, total: SampleSum) -> ModuleType | None:
        kind = convolution if total.mixes else aggregation if total.has_window else attention
        return next((k for k in (kind, *self._kinds) if k.applies(total)), None)

    def _replace(self, readings: list[SampleSum]) -> None:
        if not self.region.is_private:
            raise Refusal("something else reads its intermediate results")
        form = readings[0].form
        borders, reasons = self._borders(form), []
        # What lies upstream may do nothing at the sample sizes, and something at others.
        steps = [(self._kinds, False), *[(self._kinds, True)] * form.shapes.dynamic]
        for kinds, is_wary in steps + [([scattered], False)] * (convolution in self._kinds):
            form.is_wary = is_wary
            try:
                for kind, match in self._matches(readings, kinds)[:_MOST_CHECKED]:
                    try:
                        node = match.apply(self._editor, form, self._name, borders)
                    except Refusal as reason:
                        reasons.append(reason)
                    else:
                        self.is_miss, self.kind, self._reason = False, kind, None
                        self._fused = self.site()
                        self._editor.record(self._fused, node)
                        return
            except Refusal as reason:
                reasons.append(reason)
        # A proof that failed is nearer to the cause than a form that did not fit.
        raise next((reason for reason in reasons[::-1] if isinstance(reason, Differs)), reasons[0])

    def _matches(
        self, readings: list[SampleSum], kinds: Sequence[ModuleType]
    ) -> list[tuple[ModuleType, Match]]:
        """At least one. Those that leave the least work around the node come first."""
        found, reasons = list[tuple[ModuleType, Match]](), dict[ModuleType | None, Refusal]()
        for total in readings:
            for kind in (kind for kind in kinds if kind.applies(total)):
                try:
                    found.extend((kind, match) for match in kind.matches(total))
                except Refusal as reason:
                    reasons.setdefault(kind, reason)
        if not found:
            other = Refusal("its samples are not weighted and summed as in a layer of ours")
            raise reasons.get(self._likeness(readings[0]), next(iter(reasons.values()), other))
        return sorted(found, key=lambda pair: pair[1].cost)

    def _borders(self, form: NormalForm) -> list[str]:
        """The likeliest first. Padding and clamping can turn one rule into another."""
        if self.region.has_gathers:
            return list(BORDERS)
        own = [border_of(form.step(sampler)) for sampler in self.region.samplers]
        return list(dict.fromkeys([own[0], *BORDERS[:2]]))
