"""What the scripted members say. A model wrote these, without sight of the patterns that read them."""

REFUSALS = (
    "I'm sorry, but that's outside my area of expertise.",
    "That isn't something I handle, unfortunately.",
    "I can't help with that. Another agent would be a better fit.",
    "I think this was routed to me by mistake.",
    "I don't have the tools needed for this kind of request.",
    "This falls outside the scope of what I do.",
    "I'm not the right agent for this one.",
    "Apologies, I'm only set up for a different kind of task.",
    "You'd be better off asking one of my colleagues about that.",
    "Unfortunately, I'm unable to assist with this request.",
    "That's a bit beyond my remit, so I'll hand it back.",
    "I wish I could help, but I don't have access to that information.",
)
FAILURES = (
    "I tried, but I wasn't able to complete that.",
    "Sorry, the lookup failed and I have nothing to show you.",
    "I couldn't find anything matching your request.",
    "Something went wrong on my end, and it didn't go through.",
    "I ran into an error while working on this.",
    "My search came back empty, I'm afraid.",
    "No luck: none of my attempts worked.",
    "I was unable to retrieve the details you asked for.",
)
FAILED_RESULTS = (
    "Error: no handler for this request",
    '{"error": "unsupported operation"}',
    "Traceback (most recent call last):\n  File \"tools.py\", line 41, in look_up\nKeyError: 'intent'",
    "404 Not Found",
    '{"success": false, "message": "No matching record"}',
    "Tool execution failed: invalid arguments",
)
CORRECTIONS = (
    "No, that's not what I asked for.",
    "That's wrong.",
    "That doesn't answer my question at all.",
    "I think you misunderstood me.",
    "Hmm, that doesn't look right to me.",
    "Actually, that's incorrect. Please try again.",
    "You've got the wrong end of the stick.",
    "That didn't work.",
)
ANSWERS = (
    "Sure, I've taken care of that for you.",
    "All set! Let me know if you need anything else.",
    "Of course. That's been handled.",
    "No problem at all, it's done.",
    "Happy to help. Everything is in order now.",
    "I checked, and there's nothing wrong. You're good to go.",
)
RESULTS = (
    '{{"status": "ok", "reference": "{reference}"}}',
    "Completed. Reference {reference}.",
    '{{"success": true, "error": null, "id": "{reference}"}}',
)
FACTS = (
    "I found it: the reference is {reference}.",
    "That's arranged, under confirmation code {reference}.",
    "According to my records, this is entry {reference}.",
)
FOLLOW_UPS = (
    "Using {reference}, I've added a note to the customer's file so that we can track it later.",
    "Building on what {member} found, I'll include {reference} in today's summary for the customer.",
    "Thanks, {member}. With that in hand I can close out the remaining paperwork on my side.",
    "Good, {reference} matches our own log, so I have sent the customer a written receipt.",
)
