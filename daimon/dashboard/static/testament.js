// The review of a golem's life.

const SHOWN_PEAKS = 5;

/** Feelings have a ceiling, so many peaks tie. Of those, the larger move or result comes first. */
function largestFirst(peaks) {
  const height = (peak) => peak.intensity * Math.abs(peak.pad.arousal);
  const percent = (peak) => Number(peak.cause.match(/[-+]([\d.]+)%/)?.[1] ?? 0);
  return peaks.toSorted((a, b) => height(b) - height(a) || percent(b) - percent(a));
}

function testamentView(t) {
  const list = (items) => h("ul", items.map((item) => h("li", item)));
  const part = (title, items, more) => items.length > 0 && [h("h3", title), list(items), more];
  const showWhy = () => document.querySelector(".why").scrollIntoView({ block: "start" });
  const date = (m) => h("a", { href: hrefWith(momentAt(m.tick)), onclick: showWhy }, when(m.ts));
  const happening = (m) => [date(m), " ", feeling(m.emotion), ": ", h("bdi", inWords(m.cause))];
  const lesson = (m) => [
    m.valence < 0 ? "Went badly: " : "Went well: ", h("bdi", markerInWords(m.key)),
    h("span.muted", ` (${signed(m.valence)}, ${Math.round(100 * m.confidence)}% sure)`),
  ];
  const turn = (each) => [
    date(each.moment ?? each), ` average feeling about events went from ${signed(each.before.pleasure)} to ${signed(each.after.pleasure)}`,
    each.moment && [": ", h("bdi", inWords(each.moment.cause))],
  ];
  const peaks = largestFirst(t.peaks).map(happening);
  const lesser = peaks.slice(SHOWN_PEAKS);
  return [
    h("p", h("b", `A ${t.arc} life. `), t.summary),
    facts([["Born", when(t.born)], ["Died", t.died != null && when(t.died)], ["Cause", t.cause]]),
    part("Peaks", peaks.slice(0, SHOWN_PEAKS),
      lesser.length > 0 && h("details", h("summary.muted", count(lesser.length, "more peak")), list(lesser))),
    part("Milestones", Object.entries(t.milestones).map(([name, m]) => [happening(m), h("span.muted", ` (${name})`)])),
    part("Turning points", t.turning_points.map(turn),
      note("This is how pleasant events felt, from −1 to +1. It is not the mood, which fades between them.")),
    part("What worked", t.lessons.learned.map(lesson)),
    part("What it got wrong", t.lessons.got_wrong.map(lesson)),
    part("What it suspects", t.lessons.suspected.map(lesson)),
    part("Left unresolved", t.tensions),
  ];
}

function testamentCard({ golem }, { ticks, parent, heirs }) {
  return card("testament", "Testament", null,
    facts([
      ["Parent", parent && golemLink(parent)],
      [heirs.length === 1 ? "Heir" : "Heirs", heirs.length > 0 && h("ul", heirs.map((heir) => h("li", golemLink(heir))))],
    ]),
    panel(ask("testament", { golem }, ticks), testamentView));
}
