// A golem's history as stacked uPlot charts that share a time axis, a cursor and a zoom.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

const PANELS = [
  { height: 150, series: { price: "ink" }, format: figure },
  { height: 140, series: { pleasure: "green", arousal: "amber", dominance: "violet" }, format: signed },
  { height: 90, series: { risk_scale: "blue" }, format: (v) => v.toFixed(2), steps: [0, 0.5, 1] },
  { height: 110, series: { tier: "red" }, format: String, steps: [0, 1, 2] },
];

// For each least step between ticks: the usual label, then those for a new year, month and day.
const DATES = [
  [364 * 864e5, "{YYYY}", null, null, null],
  [28 * 864e5, "{MMM}", "\n{YYYY}", null, null],
  [864e5, "{MMM} {D}", "\n{YYYY}", null, null],
  [6e4, "{HH}:{mm}", "\n{MMM} {D} {YYYY}", null, "\n{MMM} {D}"],
  [1, "{HH}:{mm}:{ss}", "\n{MMM} {D} {YYYY}", null, "\n{MMM} {D}"],
].map((formats) => [...formats, null, null, null, 1]);

function panelOptions(panel, timeline, isLast) {
  const { steps, format } = panel;
  const axis = { stroke: colour("muted"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
  const line = ([name, hue]) => ({
    label: name === "price" ? timeline.asset : name.replace("_", " "),
    stroke: colour(hue),
    width: 1.5,
    spanGaps: true,
    value: (_, value) => (value == null ? "" : format(value)),
    ...(steps && { paths: uPlot.paths.stepped({ align: 1 }), fill: `${colour(hue)}22` }),
  });
  return {
    width: 600,
    height: panel.height,
    ms: 1,
    padding: [8, 24, isLast ? 0 : 8, 0],
    tzDate: (ms) => uPlot.tzDate(new Date(ms), "Etc/UTC"),
    series: [{ label: "UTC", value: (_, ms) => (ms == null ? "" : when(ms)) }, ...Object.entries(panel.series).map(line)],
    scales: steps ? { y: { range: [0, steps.at(-1)] } } : {},
    axes: [
      { ...axis, space: 70, ...(isLast ? { values: DATES } : { size: 0, values: () => [] }) },
      { ...axis, size: 64, values: (_, ticks) => ticks.map(figure), ...(steps && { splits: steps }) },
    ],
  };
}

class Charts {
  element = h("div.charts");
  #plots = [];
  #marked = null;

  /** `onPick` gets the time that was clicked; `onZoom` a span, or nothing for the whole life. */
  constructor(onPick, onZoom) {
    Object.assign(this, { onPick, onZoom });
    let wasShown = false;
    const watcher = new ResizeObserver(() => {
      wasShown ||= this.element.isConnected;
      if (this.element.isConnected || !wasShown) return this.#fit();
      watcher.disconnect();
      this.#clear();
    });
    watcher.observe(this.element);
  }

  draw(timeline, span) {
    this.#clear();
    const panels = PANELS.filter((panel) => !panel.series.price || timeline.asset != null);
    this.#plots = panels.map((panel) => this.#plot(panel, timeline, span, panel === panels.at(-1)));
    this.#fit();
  }

  mark(ms) {
    this.#marked = ms;
    for (const plot of this.#plots) plot.redraw(false);
  }

  #plot(panel, timeline, span, isLast) {
    const options = panelOptions(panel, timeline, isLast);
    const [min, max] = span ?? [timeline.as_of[0], timeline.as_of.at(-1)];
    options.scales.x = { range: min < max ? [min, max] : [min - 36e5, max + 36e5] };
    options.cursor = { y: false, sync: { key: "golem" }, drag: { setScale: false }, bind: { dblclick: () => null } };
    options.hooks = { drawAxes: [(plot) => this.#drawMark(plot)] };
    const data = [timeline.as_of, ...Object.keys(panel.series).map((name) => timeline[name])];
    const plot = new uPlot(options, data, this.element);

    plot.over.addEventListener("pointerdown", (down) => {
      const timeAt = (event) => Math.round(plot.posToVal(event.clientX - plot.over.getBoundingClientRect().left, "x"));
      const release = (up) => {
        if (Math.abs(up.clientX - down.clientX) > 5) this.onZoom([timeAt(down), timeAt(up)].sort((a, b) => a - b));
        else this.onPick(timeline.as_of[plot.valToIdx(timeAt(up))]);
      };
      addEventListener("pointerup", release, { once: true });
    });
    return plot;
  }

  #drawMark(plot) {
    const { ctx, bbox, scales } = plot;
    if (this.#marked == null || this.#marked < scales.x.min || this.#marked > scales.x.max) return;
    ctx.fillStyle = `${colour("accent")}44`;
    ctx.fillRect(plot.valToPos(this.#marked, "x", true) - 3 * devicePixelRatio, bbox.top, 6 * devicePixelRatio, bbox.height);
  }

  #fit() {
    const width = this.element.clientWidth;
    for (const plot of this.#plots) if (width && width !== plot.width) plot.setSize({ width, height: plot.height });
  }

  #clear() {
    for (const plot of this.#plots.splice(0)) plot.destroy();
  }
}
