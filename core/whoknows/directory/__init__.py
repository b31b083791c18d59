"""Evidence and a request's features become who knows, how surely, and why. Nothing here does I/O.

Theory of operation
-------------------
The fold gives each member a signed weight on each past request. `table` lays these out as rows of an `index`,
beside rows for the members' descriptions and examples. A turn then takes five steps.

1. Votes (`search`). A kernel regression on the rows nearest to the request shares one vote among them. The
   heavier a row, the less noise it is assumed to have, so a correction counts for more than a pick, and a
   pick for more than an example. A row from other conditions (`validity`) counts for a tenth.
2. Chances (`cues`, `calibration`). A softmax turns the votes, and a few facts of the conversation, into the
   chance that the selector would pick each member. It is fitted to what the directory thought just before
   each earlier pick, so it never grades itself on a choice of its own.
3. Outcomes (`outcomes`). Where corrections or declines near the request outvote a member, its chance passes
   to the member who was right. This is how a team comes to make fewer mistakes than its selector.
4. Risk (`risk`). A curve, fitted likewise, gives the chance that asking would end with another member.
5. Doubts (`doubts`). A risk holds only for turns like those that it was fitted to. Any other is asked.

The `ledger` then says whether the tolerance pays for the risk, going by the `charges` of earlier turns.
`declines`, `surprises` and `ratings` each keep watch for one way in which what was learned stops being true.

All of this is a view of the stored entries, and can be rebuilt from them.
"""
