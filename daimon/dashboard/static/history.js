// A golem's history: which lines are charted, and picking a moment or a span among them.

const LEAST_SPAN_MS = 1000;

function chartsOf(timeline, asset) {
  const line = (label, hue, values, format, shape = "line") => ({ label, hue, values, format, shape });
  const fixed = (value) => value.toFixed(2);
  const percent = (value) => `${signed(value)}%`;
  const results = (test) => timeline.pnl_pct.map((pnl) => (pnl != null && test(pnl) ? pnl : null));
  const hasResults = timeline.pnl_pct.some((pnl) => pnl != null) || timeline.drawdown_pct.some(Boolean);
  const scale = asset == null ? timeline.risk_scale : timeline.asset_risk_scale;
  const whose = asset != null ? ` for ${asset}` : timeline.assets.length > 1 ? ", whole golem" : "";
  const charts = [
    { height: 140, lines: [line(timeline.asset, "ink", timeline.price, figure)] },
    { height: 130, lines: [
      line("pleasure", "green", timeline.pleasure, signed),
      line("arousal", "amber", timeline.arousal, signed),
      line("dominance", "violet", timeline.dominance, signed),
    ] },
    { height: 84, levels: [0, 0.5, 1], lines: [
      line(`risk scale${whose}`, "blue", scale, fixed, "steps"),
      // Old rows say that there was a trade, but not its result.
      line("trade", "ink", scale.map((value, n) => (timeline.traded[n] && timeline.pnl_pct[n] == null ? value : null)), () => "closed", "dots"),
    ] },
    { height: 100, lines: !hasResults ? [] : [
      line("drawdown %", "amber", timeline.drawdown_pct.map((depth) => depth && -depth), percent, "steps"),
      line("gain", "green", results((pnl) => pnl >= 0), percent, "dots"),
      line("loss", "red", results((pnl) => pnl < 0), percent, "dots"),
    ] },
    { height: 66, levels: [0, 1, 2], lines: [line("tier", "red", timeline.tier, String, "steps")] },
  ];
  for (const chart of charts) chart.lines = chart.lines.filter(({ values }) => values.some((value) => value != null));
  return charts.filter((chart) => chart.lines.length);
}

const momentAt = (tick) => ({ tick, at: null });

function zoomTo(span) {
  const [from, to] = span ?? [];
  go({ from: span && iso(from), to: span && iso(Math.max(to, from + LEAST_SPAN_MS)) });
}

/** `factor` times as long, around the moment that is marked or else the middle, and within `life`. */
function zoomBy(factor, [from, to], life, marked) {
  const length = Math.round((to - from) * factor);
  if (length >= life[1] - life[0]) return zoomTo(null);
  const centre = marked >= from && marked <= to ? marked : (from + to) / 2;
  const start = Math.round(Math.max(life[0], Math.min(centre - length / 2, life[1] - length)));
  zoomTo([start, start + length]);
}

/** The tick `by` moments away from `tick`. In a report only saved moments count. */
function tickNear(golem, outline, tick, by) {
  const saved = source.savedMoments(golem);
  if (!saved) return Math.max(1, Math.min(tick + by, outline.ticks));
  const index = saved.findLastIndex((moment) => moment.tick <= tick) + by;
  return saved[Math.max(0, Math.min(index, saved.length - 1))].tick;
}

function caption(timeline, isZoomed) {
  const { ticks, tick: drawn } = timeline;
  return note(
    count(ticks, "tick"), isZoomed && !source.live && " in its whole life",
    drawn.length < ticks && `, of which ${whole(drawn.length)} are drawn`, ". ",
    !timeline.has_every_step && "Some trades and steps of scale and tier are left out. ",
    source.live ? "Click to ask why; " : "Click to ask why at a saved moment, marked along the top; ",
    "drag to zoom. Keys: ← → + −");
}

/** `moment` is the advice of the tick that is being explained, if it has come. */
function historyCard(place, outline, moment) {
  const { golem, asset } = place;
  const [from, to] = [timeIn(place, "from"), timeIn(place, "to")];
  const isZoomed = from != null || to != null;
  const life = [outline.first, outline.last];
  const ends = [from ?? life[0], to ?? life[1]].sort((a, b) => a - b);
  const span = ends[0] < ends[1] ? ends : [ends[0] - 36e5, ends[1] + 36e5];
  const [since, until] = isZoomed ? span.map(iso) : [];
  const load = ask("timeline", { golem, asset, since, until }, outline.ticks);
  const saved = source.savedMoments(golem);
  const zoom = (factor) => zoomBy(factor, span, life, moment?.as_of);

  function pick(timeline, ms) {
    const moments = saved ?? timeline.tick.map((tick, n) => ({ tick, as_of: timeline.as_of[n] }));
    const distance = (each) => Math.abs(each.as_of - ms);
    go(momentAt(moments.reduce((best, each) => (distance(each) <= distance(best) ? each : best)).tick));
  }

  function onkeydown(event) {
    const stride = Math.ceil((saved?.length ?? outline.ticks) / 20);
    const by = { ArrowLeft: -1, ArrowRight: 1, PageUp: -stride, PageDown: stride, Home: -Infinity, End: Infinity }[event.key];
    const factor = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(by || factor)) return;
    event.preventDefault();
    // From the address, since keys can repeat faster than answers come.
    const tick = Number(place.tick) || (moment?.tick ?? outline.ticks);
    if (by) go(momentAt(tickNear(golem, outline, tick, by)), { replace: true });
    else zoom(factor);
  }

  const draw = (timeline, answered) => !timeline.ticks ? note("Nothing happened in this span.") : [
    h("stacked-charts.charts", {
      view: { times: timeline.as_of, charts: chartsOf(timeline, answered.asset), span, marked: moment?.as_of, saved: saved?.map((m) => m.as_of) ?? [] },
      onPick: (ms) => pick(timeline, ms),
      onZoom: zoomTo,
      onkeydown,
      tabIndex: 0,
      role: "slider",
      ariaLabel: "Moment in the charts",
      ariaValueMin: 1,
      ariaValueMax: outline.ticks,
      ariaValueNow: moment?.tick ?? outline.ticks,
      ariaValueText: moment && `${when(moment.as_of)} UTC, risk scale ${moment.risk_scale.toFixed(2)}, tier ${moment.tier}`,
    }),
    caption(timeline, isZoomed),
  ];

  const assets = [...new Set([...(load.value?.assets ?? []), asset])].filter(Boolean);
  const tools = h("div.tools",
    (assets.length > 1 || asset != null) &&
      select("Asset", asset ?? "", [["", "Whole golem"], ...assets.map((name) => [name, name])], (name) => go({ asset: name || null })),
    button("+", () => zoom(0.5), { ariaLabel: "Zoom in" }),
    button("−", () => zoom(2), { ariaLabel: "Zoom out" }),
    button("Whole life", () => zoomTo(null), { ariaDisabled: String(!isZoomed) }));
  const field = { ariaLabel: "Time in UTC", placeholder: "Go to a time, such as 2024-01-31 06:00", value: place.at ?? "" };
  return card("history", "History", tools, panel(load, draw), form("Go", field, (at) => go({ at: at || null, tick: null })));
}
