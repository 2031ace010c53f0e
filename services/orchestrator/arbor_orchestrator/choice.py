"""The choice of what to try next: h(a) for every action, and the launch that they add up to."""

import math
from collections import Counter
from dataclasses import dataclass

from arbor_orchestrator.belief import Belief
from arbor_orchestrator.moves import Move, neighbours
from arbor_orchestrator.space import Space
from arbor_orchestrator.turn import Turn
from arbor_orchestrator.value import Value
from arbor_schemas.actions import Brief, Score
from arbor_schemas.settings import Settings
from arbor_schemas.state import ROOT, Node

# h(a) is in log gain for each launch of the original: 0.01 is one per cent.
EXPLORATION = 0.001  # C
THRESHOLD = 0.002  # the search ends when no launch promises more
_WORTH_ADDING = 1.03  # what one more action must multiply a launch's promise by
_RIVALS = 5


@dataclass(frozen=True)
class Choice:
    moves: tuple[Move, ...]
    scores: tuple[Score, ...]  # of the launch as it stood after each move
    rivals: tuple[Score, ...]  # of the first move

    def brief(self, space: Space) -> Brief:
        actions = tuple(move.action for move in self.moves if move.action)
        undo = tuple(move.key for move in self.moves if move.action is None)
        lessons = tuple(prior.lesson for a in actions if (prior := space.priors.get((a.key, a.value))))
        return Brief(domain=actions[0].domain if actions else "framework", actions=actions, undo=undo, lessons=lessons)


class Chooser:
    def __init__(self, turn: Turn, belief: Belief, head: Node) -> None:
        state, self._belief, self._head = turn.state, belief, belief.space.plain(head.settings)
        self._unit = max(turn.screen_seconds(ROOT), 1e-3)
        self._cost = max(turn.screen_seconds(head.id) / self._unit, 0.05)
        tried = [action for node in state.nodes if node.opened for action in node.opened.brief.actions]
        self._prepared = {action.name for action in tried}
        self._tried = Counter(action.category for action in tried)
        target = state.spec.goal.target_gain
        reached = belief.outlook(head.id).over_original / math.log1p(target) if target else 1
        self._value = Value(belief, self._head)
        self._gap = 2 - min(max(reached, 0), 1)

    def choose(self) -> Choice | None:
        """Take the best action, then add others to the same launch for as long as that promises more."""
        ranked = self._rank(self._head, [])
        rivals = tuple(score for score, _ in ranked[1 : 1 + _RIVALS])
        settings, moves, scores = self._head, list[Move](), list[Score]()
        while ranked:
            bar = scores[-1].promise * _WORTH_ADDING if scores else -1
            best = next(((score, move) for score, move in ranked if score.promise > bar), None)
            if best is None:
                break
            scores.append(best[0])
            moves.append(best[1])
            settings = self._belief.space.plain(best[1].on(settings))
            ranked = self._rank(settings, moves)
        if not scores or scores[-1].promise < THRESHOLD or settings in self._belief.awaited:
            return None
        return Choice(tuple(moves), tuple(scores), rivals)

    def undo_one(self, keys: set[str]) -> Choice | None:
        """The head without one of these, however little that promises."""
        ranked = self._rank(self._head, []) if keys else []
        undoing = ((score, move) for score, move in ranked if move.action is None and move.key in keys)
        return next((Choice((move,), (score,), ()) for score, move in undoing), None)

    def _options(self, settings: Settings, made: list[Move]) -> list[tuple[Move, Settings]]:
        taken = {move.key for move in made}
        return [(move, new) for move, new in neighbours(self._belief.space, settings) if move.key not in taken]

    def _rank(self, settings: Settings, made: list[Move]) -> list[tuple[Score, Move]]:
        options = self._options(settings, made)
        gains = self._value.of([new for _, new in options])
        scored = [
            (self._score([*made, move], new, float(gain)), move)
            for (move, new), gain in zip(options, gains, strict=True)
        ]
        return sorted(scored, key=lambda pair: -pair[0].h)

    def _score(self, moves: list[Move], settings: Settings, gain: float) -> Score:
        actions = [move.action for move in moves if move.action and move.action.prepare_seconds]
        preparing = sum(action.prepare_seconds for action in actions if action.name not in self._prepared)
        last, total = moves[-1], self._tried.total()
        in_category = self._tried[last.action.category] if last.action else total
        return Score(
            action=last.name,
            gain=gain,
            cost=self._cost + preparing / self._unit,
            accuracy_risk=self._belief.refusals.of(settings),
            crash_risk=self._belief.crashes.of(settings),
            gap=self._gap,
            exploration=EXPLORATION * math.sqrt(math.log(max(total, 2)) / (1 + in_category)),
        )
