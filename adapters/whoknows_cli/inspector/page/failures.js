// Why a task failed, and what a person can do about it.

const MAY_HAVE_RUN = "Check whether its work took effect before you retry.";

/** For each reason: what happened, and what to do. */
const FAILURES = {
  dispatch_failed: [
    "The target raised an error.",
    "Its message is not stored, since it may quote the task. To see it, log “whoknows” at the DEBUG level " +
      "in the program that runs the target. Fix the cause, then retry.",
  ],
  retry_limit_exceeded: [
    "The task used all its attempts. Each time, the work could not be started or its worker died.",
    "Check that the target's provider is up and that its worker stays alive, then retry.",
  ],
  timed_out: [
    "The target did not finish within its timeout.",
    `${MAY_HAVE_RUN} If it only needs longer, raise the target's timeout.`,
  ],
  dispatch_outcome_unknown_after_restart: [
    "The worker stopped in the middle of the task, and nobody knows how far it got.",
    MAY_HAVE_RUN,
  ],
  max_age_exceeded: [
    "The task did not finish within the queue's age limit.",
    "Check that a worker for its target is running, then retry.",
  ],
  target_missing: [
    "The target was withdrawn while the task waited.",
    "Start a program that registers the target, then retry.",
  ],
  source_turn_failed: [
    "The program that asked for the work stopped before it could start.",
    "Run that program again. Give its queue a name if waiting work should outlive it.",
  ],
  approval_unavailable: [
    "Nobody approved the task in time, or a plugin that approves work raised an error.",
    "Retry to ask for approval again.",
  ],
  approval_denied: ["A person or a plugin denied the task.", "That is final. The source must ask anew."],
  cancelled: ["The task was cancelled.", "Retry if it is still wanted."],
  result_too_large: [
    "The target did the work, but its result was too long to keep.",
    "A retry does the work again. First have the target return less, or raise the queue's size limit.",
  ],
  too_large: [
    "The request was longer than the receiving queue allows.",
    "Send a shorter one, or raise that queue's size limit and retry.",
  ],
  too_many: ["Too many tasks were waiting for the target.", "Retry once the line is shorter."],
  no_target: ["A plugin vetoed the target.", "Retry once the plugin allows it."],
};

const UNNAMED = "Its queue has no name, so only the program that made the task can run it again.";

export function failure({ reason, queue }) {
  const [what, advice] = FAILURES[reason] ?? ["The task failed.", ""];
  return { what, advice, limit: !queue && reason !== "approval_denied" && UNNAMED };
}

/** What a retry may do twice, if anything. It goes by the step's whole history, not only its last failure. */
export function retryWarning({ reason, mayHaveRun }) {
  if (!mayHaveRun) return null;
  if (reason === "result_too_large") return "The work was done once already. A retry does it again.";
  if (reason === "dispatch_failed")
    return "The target may have done part of the work before its error. A retry could repeat that part.";
  return "The outcome is unknown: the work may have been done, in part or in full. A retry could do it twice.";
}
