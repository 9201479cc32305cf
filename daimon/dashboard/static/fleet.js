// The fleet, or one clade of it: counts, and a table that draws one page at a time.

// By their names in the address: a label, and a test or a comparison. Ties go by name.
const GROUPS = new Map([
  ["all", ["in all", () => true]],
  ["tier2", ["at tier 2", (g) => g.status !== "dead" && g.tier === 2]],
  ["halved", ["at half size or less", (g) => g.status !== "dead" && g.risk_scale <= 0.5]],
  ...["ok", "warming", "stale", "dead"].map((status) => [status, [status, (g) => g.status === status]]),
]);
const ORDERS = new Map([
  ["worst", ["Worst first", (a, b) =>
    (a.status === "dead") - (b.status === "dead") || b.tier - a.tier || a.risk_scale - b.risk_scale || a.pleasure - b.pleasure]],
  ["oldest", ["Oldest data first", (a, b) => a.last_event - b.last_event]],
  ["name", ["By name", () => 0]],
]);

function standingRow(g, now) {
  return row(g.golem,
    golemLink(g.golem),
    bar(g.risk_scale, g.risk_scale.toFixed(2)),
    tier(g.tier),
    chip(g.status),
    h("span.nowrap.age", { title: `${when(g.last_event)} UTC` }, age(now - g.last_event)),
    [h("bdi", inWords(g.reason)), g.expired_reason && h("div.muted", h("bdi", inWords(g.expired_reason)))],
    h("span.nowrap", g.mood_label, " ", h("span.muted", signed(g.pleasure))),
    feeling(g.emotion),
    g.clade != null && cladeLink(g.clade));
}

function fleetList(fleet, place, pageRows) {
  const { find = "" } = place;
  const group = GROUPS.has(place.show) ? place.show : "all";
  const order = ORDERS.has(place.sort) ? place.sort : "worst";
  const choose = (changes, how) => go({ ...changes, page: null }, how);

  const members = fleet.golems.filter((g) => !place.in || g.clade === place.in);
  const found = members
    .filter((g) => GROUPS.get(group)[1](g) && g.golem.toLowerCase().includes(find.trim().toLowerCase()))
    .sort((a, b) => ORDERS.get(order)[1](a, b) || byName(a.golem, b.golem));
  const [shown, turning] = paged(found, pageRows, place, "page");
  const rows = shown.map((g) => standingRow(g, fleet.now));
  const heads = ["Golem", "Risk scale", "Tier", "Status", "Data age", "Because", "Mood", "Emotion", "Clade"];
  const clades = [...new Set([place.in, ...fleet.golems.map((g) => g.clade)])].filter(Boolean).sort(byName);

  const tile = ([name, [label, test]]) =>
    h("button.tile", { ariaPressed: String(name === group), onclick: () => choose({ show: name }) },
      h("b", whole(members.filter(test).length)), " ", label);
  const oninput = (event) => choose({ find: event.target.value || null }, { replace: true });
  return [
    h("div.tiles", [...GROUPS].map(tile)),
    h("section.card.fleet",
      h("div.controls",
        h("input", { type: "search", placeholder: "Find a golem", ariaLabel: "Find a golem", value: find, oninput }),
        place.clade == null && clades.length > 0 &&
          select("Clade", place.in ?? "", [["", "All clades"], ...clades.map((c) => [c, c])], (c) => choose({ in: c || null })),
        select("Order", order, [...ORDERS].map(([name, [label]]) => [name, label]), (sort) => choose({ sort }))),
      rows.length ? table("Golems", heads, rows) : note("No golem matches."),
      fleet.total > fleet.golems.length &&
        note(`Only the worst ${whole(fleet.golems.length)} of ${count(fleet.total, "golem")} are listed and counted.`),
      turning),
  ];
}

function fleetPage(place) {
  return [
    alertsCard(place),
    panel(ask("fleet", {}), (fleet) =>
      fleet.total ? fleetList(fleet, place, 50) : note("No golem has had an event yet. `daimon run FILE` gives it some.")),
  ];
}
