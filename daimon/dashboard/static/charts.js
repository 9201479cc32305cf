// <stacked-charts>: uPlot charts that share a time axis, a cursor and a zoom.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const darkMode = matchMedia("(prefers-color-scheme: dark)");
/** A press that moves less than this many pixels is a click. */
const LEAST_DRAG = 8;

// For each least step between ticks: the usual label, then those for a new year, month and day.
const DATES = [
  [364 * 864e5, "{YYYY}", null, null, null],
  [28 * 864e5, "{MMM}", "\n{YYYY}", null, null],
  [864e5, "{MMM} {D}", "\n{YYYY}", null, null],
  [6e4, "{HH}:{mm}", "\n{MMM} {D} {YYYY}", null, "\n{MMM} {D}"],
  [1, "{HH}:{mm}:{ss}", "\n{MMM} {D} {YYYY}", null, "\n{MMM} {D}"],
].map((formats) => [...formats, null, null, null, 1]);

function seriesOptions({ label, hue, shape, format }) {
  const stroke = colour(hue);
  const shapes = {
    line: {},
    steps: { spanGaps: false, paths: uPlot.paths.stepped({ align: 1 }), fill: `${stroke}22`, points: { show: false } },
    dots: { paths: () => null, points: { show: true, size: 6, fill: stroke } },
  };
  return { label, stroke, width: 1.5, spanGaps: true, value: (_, value) => (value == null ? "" : format(value)), ...shapes[shape] };
}

function chartOptions({ height, lines, levels }, isLast) {
  const axis = { stroke: colour("muted"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
  return {
    height: height + (isLast ? 40 : 0),
    ms: 1,
    padding: [8, 24, isLast ? 0 : 8, 0],
    tzDate: (ms) => uPlot.tzDate(new Date(ms), "Etc/UTC"),
    series: [{ label: "UTC", value: (_, ms) => (ms == null ? "" : when(ms)) }, ...lines.map(seriesOptions)],
    scales: levels ? { y: { range: [0, levels.at(-1)] } } : {},
    axes: [
      { ...axis, space: 70, ...(isLast ? { values: DATES } : { size: 0, values: () => [] }) },
      { ...axis, size: 60, space: 24, values: (_, ticks) => ticks.map(figure), ...(levels && { splits: levels }) },
    ],
    // uPlot knows only the mouse, so dragging is done below, with pointer events.
    cursor: { y: false, sync: { key: "golem" }, bind: { mousedown: () => null, dblclick: () => null } },
  };
}

/**
 * Its `view` has `times`; `charts`, each with `lines` of `values` at those times; the `span` to
 * show; the time that is `marked`; and times that are `saved`. It calls `onPick` with a time that
 * was clicked, and `onZoom` with a span that was dragged over.
 */
class StackedCharts extends HTMLElement {
  #view;
  #plots = [];
  #layout = null;
  #pressedX = null;
  #resizing = new ResizeObserver(() => this.#draw());
  #recolour = () => this.#draw();

  set view(view) {
    this.#view = view;
    this.#draw();
  }

  connectedCallback() {
    this.#resizing.observe(this);
    darkMode.addEventListener("change", this.#recolour);
    this.onpointerdown = (event) => this.#press(event);
    this.onpointermove = (event) => this.#pressedX != null && this.#shade(this.#pressedX, this.#x(event));
    this.onpointerup = (event) => this.#release(event);
    // A touch that turns out to be a scroll.
    this.onpointercancel = () => this.#letGo();
    this.#draw();
  }

  disconnectedCallback() {
    this.#resizing.disconnect();
    darkMode.removeEventListener("change", this.#recolour);
    for (const plot of this.#plots.splice(0)) plot.destroy();
    this.#layout = null;
  }

  #draw() {
    if (!this.isConnected) return;
    const { times, charts } = this.#view;
    const width = this.clientWidth;
    const data = charts.map((chart) => [times, ...chart.lines.map((line) => line.values)]);
    const layout = JSON.stringify([darkMode.matches, charts.map((chart) => chart.lines.map((line) => line.label))]);
    if (layout !== this.#layout) {
      this.#layout = layout;
      // Holding the height keeps the page from jumping while the charts are made anew.
      this.style.minHeight = `${this.clientHeight}px`;
      requestAnimationFrame(() => (this.style.minHeight = ""));
      for (const plot of this.#plots) plot.destroy();
      this.#plots = charts.map((chart, n) => this.#plot(chartOptions(chart, n === charts.length - 1), width, data[n]));
      return;
    }
    this.#plots.forEach((plot, n) => {
      if (width !== plot.width) plot.setSize({ width, height: plot.height });
      plot.setData(data[n]);
    });
  }

  #plot(options, width, data) {
    options.scales.x = { range: () => this.#view.span };
    return new uPlot({ ...options, width, hooks: { drawAxes: [(plot) => this.#drawMarks(plot)] } }, data, this);
  }

  #drawMarks(plot) {
    const { ctx, bbox } = plot;
    const { span, marked, saved } = this.#view;
    const stripe = (ms, width, top, height) => {
      if (ms >= span[0] && ms <= span[1]) ctx.fillRect(plot.valToPos(ms, "x", true) - width / 2, top, width, height);
    };
    const pixel = devicePixelRatio;
    ctx.save();
    ctx.fillStyle = colour("accent");
    if (plot === this.#plots[0]) for (const ms of saved) stripe(ms, 2 * pixel, bbox.top - 7 * pixel, 6 * pixel);
    ctx.globalAlpha = 0.3;
    if (marked != null) stripe(marked, 6 * pixel, bbox.top, bbox.height);
    ctx.restore();
  }

  /** In pixels from the left of the plots, and never past their edges. */
  #x(event) {
    const { left, width } = this.#plots[0].over.getBoundingClientRect();
    return Math.max(0, Math.min(width, event.clientX - left));
  }

  #press(event) {
    if (event.button || !event.target.closest(".u-over")) return;
    this.#pressedX = this.#x(event);
    this.setPointerCapture(event.pointerId);
  }

  #release(event) {
    if (this.#pressedX == null) return;
    const ends = [this.#pressedX, this.#x(event)].sort((a, b) => a - b);
    const times = ends.map((x) => Math.round(this.#plots[0].posToVal(x, "x")));
    this.#letGo();
    if (ends[1] - ends[0] < LEAST_DRAG) this.onPick(times[0]);
    else this.onZoom(times);
  }

  #letGo() {
    this.#pressedX = null;
    this.#shade(0, 0);
  }

  #shade(from, to) {
    const box = { left: Math.min(from, to), width: Math.abs(to - from), top: 0 };
    for (const plot of this.#plots) plot.setSelect({ ...box, height: plot.over.clientHeight }, false);
  }
}

customElements.define("stacked-charts", StackedCharts);
