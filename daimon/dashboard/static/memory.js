// What a golem remembers: the recall box and the testament.

/** Relevance is in standard deviations, and the others run from 0 to 1. */
const FULL_BAR = { recency: 1, importance: 1, relevance: 4, emotional: 1 };

function hitItem(hit) {
  const factor = ([name, full]) =>
    h("span.factor", h("span.muted", name), bar(hit.factors[name] / full, hit.factors[name].toFixed(2)));
  return h("li.hit",
    h("p.text", hit.text),
    h("p.muted", `${when(hit.ts)} · score ${hit.score.toFixed(2)} · valence ${hit.valence} `,
      hit.contrarian && chip("contrarian"), hit.bloodstain && chip("bloodstain")),
    h("div.factors", Object.entries(FULL_BAR).map(factor)));
}

function recallCard(golem) {
  const placeholder = source.live ? "What does this remind it of?" : "Words to look for";
  const text = h("input", { type: "search", placeholder, ariaLabel: "Recall" });
  const found = h("div", note(source.live
    ? "Looking changes nothing. Leave it empty for what is most on its mind."
    : "A report holds the 50 memories most on its mind. `daimon serve` searches them all, by meaning."));
  const draw = ({ hits, notes }) => [notes.map(note), hits.length ? h("ol", hits.map(hitItem)) : note("No memory matches.")];
  const onsubmit = (event) => {
    event.preventDefault();
    load(found, source.recall(golem, text.value), draw);
  };
  return card("Recall", h("form.controls", { onsubmit }, text, h("button", "Recall")), found);
}

function testamentPage(t, pick) {
  const part = (title, items) => items.length > 0 && [h("h3", title), h("ul", items.map((item) => h("li", item)))];
  const date = (ms) => h("button.link", { onclick: () => pick(ms) }, when(ms));
  const happening = (m) => [date(m.ts), " ", feeling(m.emotion), ": ", h("bdi", m.cause)];
  const marker = (m) => [h("bdi", m.key), h("span.muted", ` valence ${signed(m.valence)}, confidence ${m.confidence.toFixed(2)}`)];
  return [
    h("p", h("b", `A ${t.arc} life. `), t.summary),
    facts([
      ["Born", when(t.born)],
      ["Parent", t.parent && golemLink(t.parent)],
      ["Died", t.died != null && when(t.died)],
      ["Cause", t.cause],
    ]),
    part("Peaks", t.peaks.slice(0, 5).map(happening)),
    part("Milestones", Object.entries(t.milestones).map(([name, m]) => [happening(m), h("span.muted", ` (${name.replaceAll("_", " ")})`)])),
    part("Turning points", t.turning_points.map((turn) => [
      date(turn.ts), ` pleasure ${signed(turn.before.pleasure)} to ${signed(turn.after.pleasure)}`,
      turn.moment && [": ", h("bdi", turn.moment.cause)],
    ])),
    part("What worked", t.lessons.learned.map(marker)),
    part("What it got wrong", t.lessons.got_wrong.map(marker)),
    part("What it suspects", t.lessons.suspected.map(marker)),
    part("Left unresolved", t.tensions),
  ];
}

function testamentCard(golem, pick) {
  const body = h("div.testament");
  load(body, source.testament(golem), (testament) => testamentPage(testament, pick));
  return card("Testament", body);
}
