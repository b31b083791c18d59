"""Rooms and the reading of votes with a real model, behind any OpenAI-compatible server."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from random import Random

import typer
from openai import OpenAI

from whoknows import Team
from whoknows.mechanisms import room
from whoknows.mechanisms.options import options_in
from whoknows.mechanisms.rules import ASK_FOR_POSITION
from whoknows.mechanisms.votes import read_answer, write_question

from ..routing.tables import print_table
from .reading import Sentence, load, proportion

_MEMBERS = {"Ada": "the buyer", "Bram": "the engineer", "Cleo": "the lawyer"}
_CASES = {
    "Should we sign with Alder or Birch?": (
        *("Alder is 10% cheaper", "Birch delivers two days sooner", "Alder lost its licence in March"),
    ),
    "Which database do we use: Postgres, MongoDB or SQLite?": (
        *("SQLite costs nothing to run", "we need 200 writers at once", "Postgres passed our audit"),
    ),
    "Should we renovate the office or move downtown?": (
        *("moving costs 80,000", "the roof leaks", "our lease runs for six more years"),
    ),
    "Should we adopt a four-day week?": (
        *(
            "it would cut office costs by 8%",
            "output held steady in the pilot",
            "contracts would need changing",
        ),
    ),
}
_TURNS = 10

Model = Callable[..., str]
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def sentences(url: str, model: str) -> None:
    """Read the held-out votes, with the model as the selector on every one that is not in a fixed form."""
    ask = _model(url, model)
    votes = [each for each in load("held_out") if each.kind == "votes"]
    outcomes = Counter((each.is_positive, _outcome(each, ask)) for each in votes)

    def rows() -> Iterator[list[object]]:
        for label, is_vote in (("votes", True), ("not votes", False)):
            right, missed, misread = (outcomes[is_vote, each] for each in ("right", "missed", "misread"))
            yield [label, total := right + missed + misread, proportion(right, total), missed, misread]

    print_table(
        f"held_out, settled by {model}.", ["Sentences", "Count", "Right", "Missed", "Misread"], rows()
    )


@app.command()
def rooms(url: str, model: str, seed: int = 0) -> None:
    """Play rooms with the model as each member and as the selector. Prints polled replies to be labelled."""
    ask, random = _model(url, model), Random(seed)
    for request, facts in _CASES.items():
        print(f"\n[votes] {request}")
        knows, chat = dict(zip(_MEMBERS, facts, strict=True)), [{"role": "user", "content": request}]
        with Team(_MEMBERS, store=":memory:", selector=ask, plugins=room(), timeout=600) as team:
            while (decision := team.route(chat, can_finish=len(chat) > 1)).member and len(chat) <= _TURNS:
                name, said = (
                    decision.member,
                    (f"{each.get('name', 'User')}: {each['content']}" for each in chat),
                )
                # The lines about who knows what are left out, to keep the prompt short.
                briefing = "\n".join(
                    each for each in decision.briefing.split("\n\n") if "On this turn" in each
                )
                part = f"You are {name}, {_MEMBERS[name]}. You know that {knows[name]}. {briefing}"
                prompt = "\n".join(
                    [*said, "", part, "Write your next message in one or two short sentences."]
                )
                reply = ask(prompt, tokens=48, temperature=0.7, seed=random.randrange(10**6))
                chat.append({"role": "assistant", "name": name, "content": reply})
                print("? |" if ASK_FOR_POSITION in briefing else "#", reply.replace("\n", "\\n"), flush=True)
            ending = "cut short" if decision.member else f"{decision.reason}: {decision.notes[-1]}"
            print(f"# {len(chat) - 1} turns, {ending}")


def _outcome(sentence: Sentence, ask: Model) -> str:
    vote, options = sentence.vote(), options_in(sentence.request)
    if not vote:
        reply = ask(write_question(sentence.request, options, None, sentence.text))
        vote = read_answer(reply, options, None, sentence.text)
    return sentence.judge(vote)


def _model(url: str, model: str) -> Model:
    create = partial(OpenAI(base_url=url, api_key="local", timeout=600).chat.completions.create, model=model)

    def ask(prompt: str, tokens: int = 10, temperature: float = 0, seed: int = 0) -> str:
        messages = [{"role": "user", "content": prompt}]
        answer = create(messages=messages, max_tokens=tokens, temperature=temperature, seed=seed)
        return str(answer.choices[0].message.content).strip()

    return ask


if __name__ == "__main__":
    app(prog_name="python -m benchmarks.rooms.real")
