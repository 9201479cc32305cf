// One golem: its history, and why it felt as it did at the time that was picked.

function influenceItem(each) {
  return h("details.influence",
    h("summary", bar(each.share, `${Math.round(100 * each.share)}%`), feeling(each.emotion), h("span.clip", each.cause)),
    facts([
      ["Cause", each.cause],
      ["Event", each.event_id],
      ["Type", each.trigger],
      ["Time", `${when(each.ts)} UTC, tick ${each.tick}`],
      ["Felt", each.intensity && `intensity ${each.intensity.toFixed(2)}, ${pad(each.felt)}`],
      ["Goal", each.goal],
      ["Caught from", each.caught_from && golemLink(each.caught_from, { at: each.ts })],
      ["Asset", each.asset && each.asset + (each.price == null ? "" : ` at ${figure(each.price)}`)],
    ]));
}

function explanationPage({ advice, regime, phase, influences }) {
  const stat = (label, value) => h("div.stat", h("b", value), h("span.muted", label));
  return [
    h("p.when", `${when(advice.as_of)} UTC · regime: ${regime} · phase: ${advice.status === "dead" ? "dead" : phase}`),
    h("div.stats",
      stat("risk scale", advice.risk_scale.toFixed(2)), stat("tier", advice.tier),
      stat("mood", advice.mood_label), stat("emotion", feeling(advice.emotion))),
    h("h3", "The advice"),
    h("ul.reasons", advice.reasons.map((reason) => h("li", reason))),
    h("h3", "What made the mood"),
    influences.length ? influences.map(influenceItem) : note("Nothing has moved it yet."),
  ];
}

async function golemView(golem, at) {
  const whole = await source.timeline(golem);
  if (!whole.ticks) throw new Error("The log has nothing of this golem.");
  let [asset, span] = [whole.asset, undefined];

  const [why, trouble, caption] = [h("div.why"), h("div"), h("span.muted")];
  const charts = new Charts(pick, zoom);
  const reset = h("button", { onclick: () => zoom() }, "Whole life");
  const latest = h("button", { onclick: () => pick() }, "Latest");
  const assets = source.live ? whole.assets : source.assets(golem);
  const chooser = assets.length > 1 && h("select",
    { ariaLabel: "Asset", onchange: () => ((asset = chooser.value), zoom(span)) },
    assets.map((name) => h("option", { value: name }, name)));

  function pick(ms) {
    at = ms;
    latest.hidden = at == null;
    const work = source.explanation(golem, at);
    return load(why, work, (explanation) => {
      if (why.awaited === work) charts.mark(explanation.advice.as_of);
      return explanationPage(explanation);
    });
  }

  function zoom(to, work = source.timeline(golem, asset, to)) {
    span = to;
    reset.hidden = !span;
    return load(trouble, work, (timeline) => {
      if (trouble.awaited !== work) return null;
      const { ticks, as_of: times } = timeline;
      const freshness = span ? "" : `, the last ${age((source.writtenAt ?? Date.now()) - times.at(-1))} ago`;
      fill(caption, `${count(ticks, "tick")}${freshness}. Click to ask why; drag to zoom.`);
      charts.draw(timeline, span);
      return !ticks && note("Nothing happened in this span.");
    });
  }

  await Promise.all([zoom(undefined, Promise.resolve(whole)), pick(at)]);
  keepFresh(why, async () => {
    const isStudied = span || at != null || why.querySelector("details[open]");
    if (!isStudied) await Promise.all([zoom(), pick()]);
  });
  const pickAndShow = (ms) => pick(ms).then(() => why.scrollIntoView({ block: "nearest" }));
  return h("div.columns",
    card(["History", caption, h("span.tools", reset, chooser)], charts.element, trouble),
    card(["Why?", !source.live && h("span.muted", "at the nearest saved moment"), h("span.tools", latest)], why),
    recallCard(golem),
    testamentCard(golem, pickAndShow));
}
