// The tools that a clade calls, by how often they fail.

const SHOWN_TOOLS = 10;

function toolTable({ total, tools }, place) {
  const [shown, turning] = paged(tools, SHOWN_TOOLS, place, "tools");
  const toolRow = (t) => row(t.tool,
    h("span.name", t.tool),
    bar(t.failure_rate, percent(t.failure_rate)),
    h("span.nowrap", `${whole(t.failures)} of ${whole(t.calls)}`),
    h("bdi.prose", t.last_error),
    h("span.nowrap", when(t.last_call)),
    h("span.nowrap", t.median_duration_ms == null ? "–" : duration(t.median_duration_ms)),
    t.cost == null ? "–" : figure(t.cost));
  return [
    table("Tools", ["Tool", "Fails", "Calls failed", "Last error", "Last call", "Median time", "Cost"], shown.map(toolRow)),
    turning,
    leftOut(tools.length, total, "tool"),
  ];
}

/** `whose` names a clade or a golem. A clade that calls no tools has no card. */
function toolsCard(whose, place) {
  const load = ask("tools", whose);
  const title = whose.golem?.includes("/") ? "Its clade's tools" : "Tools";
  return (load.error || load.value?.total > 0) &&
    card("reliability.wide", title, h("span.muted", "least reliable first"), panel(load, (found) => toolTable(found, place)));
}
