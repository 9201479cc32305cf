// The fleet, or one clade of it: counts, and a table that draws one page at a time.

const PAGE_ROWS = 50;
const REFRESH_MS = 10_000;

const GROUPS = {
  golems: () => true,
  "at tier 2": (g) => g.status !== "dead" && g.tier === 2,
  "at half size or less": (g) => g.status !== "dead" && g.risk_scale <= 0.5,
  stale: (g) => g.status === "stale",
  dead: (g) => g.status === "dead",
};
// They arrive worst first, and sorting is stable.
const ORDERS = {
  "Worst first": () => 0,
  "Oldest data first": (a, b) => a.as_of - b.as_of,
  "By name": (a, b) => (a.golem < b.golem ? -1 : 1),
};

/** Calls `work` now and then, while `element` is on a page that someone can see. */
function keepFresh(element, work) {
  if (!source.live) return;
  setTimeout(async () => {
    if (!element.isConnected) return;
    if (!document.hidden) await work();
    keepFresh(element, work);
  }, REFRESH_MS);
}

function standingRow(g, now) {
  return row(
    source.hasPage(g.golem) ? golemLink(g.golem) : h("span.name", { title: g.golem }, g.golem),
    g.clade != null && h("a.name", { href: href({ clade: g.clade }) }, g.clade),
    chip(g.status),
    h("span.nowrap", { title: when(g.as_of) }, age(now - g.as_of)),
    bar(g.risk_scale, g.risk_scale.toFixed(2)),
    tier(g.tier),
    h("span.nowrap", g.mood_label, " ", h("span.muted", signed(g.pleasure))),
    feeling(g.emotion),
    h("span.clip", { title: g.reason }, g.reason),
  );
}

async function fleetView(clade) {
  let fleet = await source.fleet(clade);
  let group = "golems";
  let page = 0;

  const restart = () => ((page = 0), draw());
  const search = h("input", { type: "search", placeholder: "Find a golem", ariaLabel: "Find a golem", oninput: restart });
  const order = h("select", { ariaLabel: "Order", onchange: restart }, Object.keys(ORDERS).map((name) => h("option", name)));
  const [tiles, list, pager, trouble] = [h("div.tiles"), h("div"), h("div.pager"), h("p.error")];

  const tile = ([name, test]) =>
    h("button.tile", { ariaPressed: name === group, onclick: () => ((group = name), restart()) },
      h("b", fleet.golems.filter(test).length.toLocaleString("en")), name);
  const turn = (label, to, disabled) => h("button", { disabled, onclick: () => ((page = to), draw()) }, label);

  function draw() {
    const sought = search.value.toLowerCase();
    const found = fleet.golems
      .filter((g) => GROUPS[group](g) && g.golem.toLowerCase().includes(sought))
      .sort(ORDERS[order.value]);
    const last = Math.max(0, Math.ceil(found.length / PAGE_ROWS) - 1);
    page = Math.min(page, last);
    const rows = found.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS).map((g) => standingRow(g, fleet.now));
    const heads = ["Golem", "Clade", "Status", "Data age", "Risk scale", "Tier", "Mood", "Emotion", "Because"];
    const nothing = fleet.total ? "No golem matches." : "No golem has had an event yet. `daimon run FILE` gives it some.";
    fill(tiles, Object.entries(GROUPS).map(tile));
    fill(list, rows.length ? table(heads, rows) : note(nothing));
    fill(pager,
      fleet.total > fleet.golems.length && h("span.muted", `Only the worst of ${count(fleet.total, "golem")} are listed.`),
      last > 0 && [turn("Previous", page - 1, !page), `${page + 1} of ${last + 1}`, turn("Next", page + 1, page === last)]);
  }

  draw();
  keepFresh(list, async () => {
    try {
      fleet = await source.fleet(clade);
      fill(trouble);
      draw();
    } catch (error) {
      fill(trouble, `Not refreshed since ${when(fleet.now)} UTC. ${error.message}`);
    }
  });
  return [tiles, h("section.card.fleet", h("div.controls", search, order), trouble, list, pager)];
}
