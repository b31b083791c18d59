"""What the approving plugins, taken together, say of a piece of work."""

from whoknows.plugins import Plugins
from whoknows.queue.states import Delegation, Event
from whoknows.queue.target import Job


def verdict(plugins: Plugins, task: Delegation) -> Event | None:
    """None leaves the task to a person. This may take as long as a person does."""
    answers = list(plugins.ask("whoknows_approve", job=Job(task)))
    if any(answer.value is False for answer in answers):
        return Event.DENY
    if any(answer.error or not isinstance(answer.value, bool | None) for answer in answers):
        return Event.APPROVER_FAILED
    return Event.APPROVE if any(answer.value for answer in answers) else None
