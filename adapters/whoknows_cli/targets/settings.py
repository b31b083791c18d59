"""One target, as the configuration describes it."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from whoknows_cli.model_server import ModelServer, check_url, check_variable
from whoknows_cli.targets.options import EDITING, MODEL, WorkKind
from whoknows_cli.targets.presets import PRESETS

Model = Annotated[str, Field(pattern=f"^{MODEL}$")]
Arguments = Annotated[list[str], Field(min_length=1)]

_TYPES = ("url", "command", "agent", "inbox")
_ONLY_WITH = {
    "api_key_env": ["url"],
    "env": ["command", "agent"],
    "resume": ["command"],
    "capacity": ["url", "command", "agent"],
    "timeout": ["url", "command", "agent"],
}


class Settings(BaseModel):
    """One `[targets.NAME]` table. It has exactly one of `url`, `command`, `agent` and `inbox`."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    description: str = ""
    cost: Literal["free", "metered", "unknown"] = "unknown"
    url: Annotated[str, AfterValidator(check_url)] | None = None
    command: Arguments | None = None
    agent: str | None = None
    inbox: bool = False
    api_key_env: Annotated[str, AfterValidator(check_variable)] | None = None
    env: list[str] = []
    """Variables that the program gets, beyond those that every program needs. `*` stands for any letters."""
    model: Model | None = None
    """The one to use when a request names none."""
    models: list[Model] = []
    """Further ones that a request may name."""
    kinds: Annotated[list[WorkKind], Field(min_length=1)] = list(get_args(WorkKind))
    resume: Arguments | None = None
    """Added to the command, with a session's id after them, to continue that session."""
    capacity: Annotated[int, Field(ge=1, le=64)] = 1
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 1800

    @property
    def type(self) -> str:
        """Which of url, command, agent and inbox this target is."""
        return next(each for each in _TYPES if getattr(self, each))

    @property
    def server(self) -> ModelServer:
        """The server of a target that has a `url`."""
        return ModelServer(str(self.url), self.api_key_env)

    @property
    def named_models(self) -> list[str]:
        """The models that a request may name, the default first. If there are none, it may name any."""
        return list(dict.fromkeys(filter(None, [self.model, *self.models])))

    @property
    def allowed_kinds(self) -> list[WorkKind]:
        """`kinds`, less those that edit if the edits of this agent cannot be confined."""
        can_edit = not self.agent or PRESETS[self.agent].editing is not None
        return [kind for kind in self.kinds if can_edit or kind not in EDITING]

    @property
    def can_resume(self) -> bool:
        """Whether the target can continue an earlier session."""
        return bool(self.agent or self.resume)

    def why_not(self, kind: WorkKind, model: str | None) -> str | None:
        """Why this target cannot be given that `kind` of work on that `model`, or None if it can."""
        if kind not in self.allowed_kinds:
            why = "its edits cannot be kept inside cwd" if kind in self.kinds else "it is not set up for that"
            return f"cannot take {kind} work: {why}. It takes {', '.join(self.allowed_kinds)}"
        if model and self.named_models and model not in self.named_models:
            return f"has no model {model!r:.80}. It has {', '.join(self.named_models)}"
        if model and not re.fullmatch(MODEL, model):
            return f"has no model {model!r:.80}"
        return None

    @field_validator("agent")
    @classmethod
    def _check_agent(cls, agent: str) -> str:
        if agent not in PRESETS:
            raise ValueError(f"The presets are {', '.join(PRESETS)}. For another program, use command")
        return agent

    @field_validator("env")
    @classmethod
    def _check_variables(cls, names: list[str]) -> list[str]:
        if not all(re.fullmatch(r"[A-Za-z_*][\w*]*", name) for name in names):
            raise ValueError('Give the names of variables, such as ["PGHOST", "AWS_*"], and not their values')
        return names

    @model_validator(mode="after")
    def _check_type(self) -> Self:
        if sum(bool(getattr(self, each)) for each in _TYPES) != 1:
            raise ValueError("Give exactly one of url, command, agent and inbox")
        for key, types in _ONLY_WITH.items():
            if key in self.model_fields_set and self.type not in types:
                raise ValueError(f"{key} has no meaning with {self.type}")
        return self
