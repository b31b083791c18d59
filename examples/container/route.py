"""Prints who should take each request, from a trained store that it only reads. See docs/store.md."""

import sys

from whoknows import Team

with Team.reopen("support", frozen=True) as team:
    for request in sys.argv[1:]:
        decision = team.suggest([{"role": "user", "content": request}])
        print(decision.member if decision else "unsure")
