"""What a team has saved, and at what cost in disagreement."""

from dataclasses import dataclass

from whoknows.directory.charges import Disagreement, interval


@dataclass(frozen=True, slots=True)
class Savings:
    """Counts over a team's latest 10,000 turns that had more than one choice."""

    turns: int
    asked: int
    """Turns put to a selector."""
    saved: int
    """Turns settled without one. In shadow mode, the turns that would have been."""
    checked: int
    """Sure decisions that were also put to the selector."""
    agreed: int
    """How many of those it bore out."""
    shadow: bool = False
    """Whether the latest turn was in shadow mode."""
    saved_in_shadow: int = 0
    """How many of `saved` only would have been."""
    input_tokens: int = 0
    """What the selector really took. Tokens are counted only where it returned a `Reply`."""
    output_tokens: int = 0
    seconds: float = 0.0
    estimated_tokens_saved: int = 0
    """`saved` times the mean tokens, in and out, of a turn on which the selector reported them."""
    estimated_seconds_saved: float = 0.0
    """`saved` times the selector's mean seconds."""
    disagreement: Disagreement | None = None
    """What `tolerance` bounds, over the turns that no fact or rule settled. None until one has been saved."""
    tolerance: float | None = None
    """The team's, on the latest turn."""

    @property
    def agreement(self) -> float | None:
        """The share of checks that the selector bore out. None before the first."""
        return self.agreed / self.checked if self.checked else None

    @property
    def agreement_interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval for `agreement`."""
        return interval(self.agreed, self.checked) if self.checked else None

    def __str__(self) -> str:
        would = "would have " * self.shadow
        parts = [f"{self.saved} of {self.turns} turns {would}needed no selector"]
        if self.shadow:
            parts[0] += " (shadow mode)"
        elif self.saved_in_shadow:
            parts[0] += f" ({self.saved_in_shadow} of them in shadow mode, where it was still asked)"
        if self.disagreement:
            differed = "would have differed" if self.shadow else "differed"
            bound = "" if self.tolerance is None else f", against a tolerance of {self.tolerance:.1%}"
            parts.append(f"the share that {differed} from the selector is {self.disagreement}{bound}")
        if self.checked:
            parts.append(f"the selector agreed on {self.agreed} of {self.checked} checks")
        if spent := _cost(self.input_tokens + self.output_tokens, self.seconds):
            parts.append(f"the selector took {spent}")
        if spared := _cost(self.estimated_tokens_saved, self.estimated_seconds_saved):
            parts.append(f"an estimated {spared} {'would have been' if self.shadow else 'were'} saved")
        return "; ".join(parts)


def _cost(tokens: int, seconds: float) -> str:
    parts = [f"{tokens:,} tokens" if tokens else "", f"{seconds:,.1f} s" if seconds >= 0.05 else ""]
    return " and ".join(filter(None, parts))
