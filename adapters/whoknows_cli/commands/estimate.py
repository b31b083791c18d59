"""Takes a team through a log, to see which of its router's calls the team would have saved."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

from whoknows import Member, Savings, Team, Translated
from whoknows.adapting import FINISH, Call, Driver, Pick, members_heard, task_needs_model, tools_done
from whoknows_cli.logs import Conversation, Log, Rules, Turn


@dataclass(frozen=True, slots=True)
class Replayed:
    """One turn."""

    logged: str
    chosen: str | None
    """What the team chose by itself, or None if a model would have been called."""
    had_choice: bool = True

    @property
    def agreed(self) -> bool:
        """On a turn that is put to the selector, the log's pick stands."""
        return self.chosen in (None, self.logged)


def play(
    log: Log, open_team: Callable[[Sequence[Member]], Team], *, learn: bool, prompt: str
) -> Iterator[Replayed]:
    """Replay each turn. The log's pick stands in for the selector's, and is heard only if the team asks.

    Args:
        log: The conversations.
        open_team: Makes the team for a roster.
        learn: Whether to teach the picks that were not heard, once they can no longer flatter the estimate.
        prompt: What the router's model was told. The picks hold only under it.
    """
    given_tasks = {turn.pick for each in log.conversations for turn in each.turns if turn.arguments}
    for roster, run in groupby(log.conversations, lambda each: each.members):
        with open_team(roster) as team:
            driver, unheard = Driver(team), []
            for conversation in run:
                for turn, call in _calls(conversation, log.rules, given_tasks, prompt):
                    if len(call.candidates or ()) + call.can_finish < 2:
                        yield Replayed(turn.pick, turn.pick, had_choice=False)
                    elif sure := (opened := driver.open(call)).sure:
                        yield Replayed(turn.pick, sure.member or FINISH)
                        if learn and _can_be_taught(_pick(turn), call):
                            unheard.append((call.messages, turn.pick, conversation.id, opened.conditions))
                    else:
                        opened.learn(_pick(turn))
                        yield Replayed(turn.pick, None)
                team.observe(conversation.messages, conversation=conversation.id)
            for messages, pick, identity, conditions in unheard:
                team.teach(messages, pick, conversation=identity, conditions=conditions)


def is_sorted(conversations: Sequence[Conversation]) -> bool:
    """Whether each member's requests stand together, as in a labelled set and never in real traffic."""
    picks = [each.turns[0].pick for each in conversations]
    return 1 < len([*groupby(picks)]) == len(set(picks)) <= len(picks) / 4


def summarise(turns: Sequence[Replayed], savings: Savings) -> dict[str, Any]:
    """The figures that `whoknows replay --json` prints. `savings` are those of the team that was replayed."""
    wrong = Counter((turn.logged, turn.chosen) for turn in turns if not turn.agreed)
    return _counts(turns) | {
        "tolerance": savings.tolerance,
        "disagreement": wrong.total() / len(turns) if turns else 0,
        "measured": asdict(savings.disagreement) if savings.disagreement else None,
        "last_fifth": _counts(turns[len(turns) * 4 // 5 :]),
        "finishes": _counts([turn for turn in turns if turn.logged == FINISH]),
        "disagreements": [
            {"logged": logged, "chosen": chosen, "turns": count}
            for (logged, chosen), count in wrong.most_common()
        ],
    }


def _counts(turns: Sequence[Replayed]) -> dict[str, Any]:
    return {
        "turns": len(turns),
        "saved": sum(turn.chosen is not None for turn in turns),
        "agreed": sum(turn.agreed for turn in turns),
    }


def _calls(
    conversation: Conversation, rules: Rules, given_tasks: Set[str], prompt: str
) -> Iterator[tuple[Turn, Call]]:
    """Each turn, with the call that an adapter would have brought to its driver."""
    names = [member.name for member in conversation.members]
    done, read = frozenset[str](), 0
    heard, seen = frozenset[str](), 0
    for turn in conversation.turns:
        history, messages = _first(conversation.history, turn.read), _first(conversation.messages, turn.seen)
        done, read = done | tools_done(history, read, names), turn.read
        heard, seen = heard | members_heard(messages, seen, names), turn.seen
        call = Call(
            messages=messages,
            conversation=conversation.id,
            candidates=[name for name in names if rules.repeats or name != turn.previous],
            can_finish=turn.can_finish,
            whole=rules.whole,
            prompt=prompt,
            history=history,
            done=done,
            heard=heard,
            needs_model=[FINISH] if turn.needs_answer else [],
            takes_task=[name for name in names if name in given_tasks],
        )
        yield turn, call


def _pick(turn: Turn) -> Pick:
    match turn.arguments:
        case [str(task)]:
            return Pick(turn.pick, task=task, stands=True)
    return Pick(turn.pick, needs_model=bool(turn.arguments), stands=True)


def _can_be_taught(pick: Pick, call: Call) -> bool:
    """A taught pick says that whoknows could have made the whole call, with the request as the task."""
    if pick.choice == FINISH or pick.needs_model:
        return False
    earlier = (str(each["content"]) for each in call.earlier)
    return pick.task is None or not task_needs_model(pick.task, call.request, earlier, call.prompt)


def _first(messages: Sequence[dict[str, Any]], count: int) -> Translated:
    """A view, since a copy for each turn would make a long conversation slow."""
    return Translated(range(count), messages.__getitem__)
