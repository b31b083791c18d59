// The switch that has a team follow its own router on every turn.

import { post, refresh } from "./api.js";
import { h, time } from "./dom.js";

/** Why the last press failed. It is part of what the page draws. */
export let fault = null;

/** `pauses` are pairs of a team and the time of its pause. A team of null stands for all of them. */
const pauseOf = (team, pauses) =>
  pauses.find(([name]) => name === null) ?? pauses.find(([name]) => name === team);

export function drawSwitch({ store, team }, { pauses }) {
  const pause = pauseOf(team, pauses);
  async function onclick(event) {
    if (event.detail > 1) return;
    try {
      await post(pause ? "resume" : "pause", { store: Number(store), team: pause ? pause[0] : team });
      fault = null;
    } catch (error) {
      fault = error.message;
    }
    refresh();
  }
  const resume = pause?.[0] === null ? "Resume all teams" : "Resume whoknows";
  return h("button.switch", { onclick }, pause ? resume : "Pause whoknows");
}

export function drawNotice({ team }, { pauses }) {
  const pause = pauseOf(team, pauses);
  return [
    fault && h("p.error", { role: "alert" }, fault),
    pause &&
      h(
        "p.notice",
        { id: "paused" },
        h("b", {}, `${pause[0] === null ? "Every team in this store" : "This team"} is paused. `),
        `Since ${time(pause[1])} its own router has decided every turn, in every process.`,
      ),
  ];
}
