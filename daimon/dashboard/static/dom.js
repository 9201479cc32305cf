// Building elements and formatting values. A string only ever becomes a text node.

function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, ...children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, ...children);
}

/** Fills `element` with `draw(await work)` or with the error, unless later work has overtaken it. */
async function load(element, work, draw) {
  element.awaited = work;
  element.ariaBusy = "true";
  const drawn = await work.then(draw).catch((error) => h("p.error", { role: "alert" }, error.message));
  if (element.awaited !== work) return;
  element.ariaBusy = "false";
  fill(element, drawn);
}

const href = (place) => "#" + new URLSearchParams(place);
const golemLink = (golem, more) => h("a.name", { href: href({ golem, ...more }), title: golem }, golem);
const note = (text) => h("p.muted", text);
const card = (title, ...body) => h("section.card", h("h2", title), body);
const chip = (kind) => h(`span.chip.${kind}`, kind);
const tier = (level) => h(`span.chip.tier-${level}`, `tier ${level}`);
const feeling = (emotion) => h(`span.feeling.${emotion}`, emotion);

const table = (heads, rows) =>
  h("div.scroll", h("table", h("thead", h("tr", heads.map((head) => h("th", head)))), h("tbody", rows)));
const row = (...cells) => h("tr", cells.map((cell) => h("td", cell)));
const facts = (pairs) =>
  h("dl", pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));

/** `share` is from 0 to 1. */
function bar(share, label) {
  const filled = h("i");
  filled.style.width = `${100 * Math.max(0, Math.min(1, share))}%`;
  return h("span.meter", h("span.bar", filled), label);
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const signed = (number) => (number <= -0.005 ? "−" : "+") + Math.abs(number).toFixed(2);
const figure = (number) => number.toLocaleString("en", { maximumSignificantDigits: 6 });
const iso = (ms) => new Date(ms).toISOString();
const when = (ms) => iso(ms).slice(0, 19).replace("T", " ").replace(/:00$/, "");
const pad = (p) => `P ${signed(p.pleasure)}  A ${signed(p.arousal)}  D ${signed(p.dominance)}`;

function age(ms) {
  const units = [[365 * 864e5, "y"], [864e5, "d"], [36e5, "h"], [6e4, "min"]];
  const [size, unit] = units.find(([size]) => ms >= size) ?? [1e3, "s"];
  return `${Math.max(0, Math.floor(ms / size))} ${unit}`;
}
