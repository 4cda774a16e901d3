"""Bounds the work on one site, which can otherwise grow with the paths through a graph."""

import math

from dcnops._errors import Refusal


class Exhausted(Refusal):
    def __init__(self) -> None:
        super().__init__("it is too tangled to follow in reasonable time")


class Budget:
    def __init__(self, steps: float = math.inf) -> None:
        self._left = steps

    @property
    def is_spent(self) -> bool:
        return self._left < 0

    def spend(self, steps: float = 1) -> None:
        self._left -= steps
        if self.is_spent:
            raise Exhausted
