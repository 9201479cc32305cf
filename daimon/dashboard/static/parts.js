// The pieces that pages are made of.

const note = (...text) => h("p.muted", text);
const problem = (...text) => h("p.error", { role: "alert" }, text);
const chip = (kind, label = kind) => h(`span.chip.${kind}`, label);
const tier = (level) => chip(`tier-${level}`, `tier ${level}`);
const feeling = (emotion, label = emotion) => h(`span.feeling.${emotion}`, label);
const button = (label, onclick, more) => h("button", { type: "button", onclick, ...more }, label);

/** `name` is its class, and `beside` goes next to the title. */
const card = (name, title, beside, ...body) =>
  h(`section.card.${name}`, h("div.heading", h("h2", title), beside), body);

/** A report has no page for most golems, and then this is only the name. */
const golemLink = (golem, moment, label = golem) =>
  source.hasPage(golem) ? h("a.name", { href: href({ golem, ...moment }) }, label) : h("span.name", label);

const cladeLink = (clade) => h("a.name", { href: href({ clade }) }, clade);

/** Picks a tick of the golem whose page this is, and brings its explanation into view. */
const momentLink = (tick, label) =>
  h("a", { href: hrefWith(momentAt(tick)), onclick: () => document.querySelector(".why").scrollIntoView() }, label);

const table = (label, heads, rows) =>
  h("div.scroll", { role: "region", ariaLabel: label, tabIndex: 0 },
    h("table", h("thead", h("tr", heads.map((head) => h("th", head)))), h("tbody", rows)));
const row = (key, ...cells) => h("tr", { key }, cells.map((cell) => h("td", cell)));
const facts = (pairs) => h("dl", pairs.map(([name, value]) => value && [h("dt", name), h("dd", value)]));
const dotted = (parts) => parts.filter(Boolean).map((part, index) => [index > 0 && " · ", h("bdi", part)]);
const leftOut = (shown, total, noun) => total > shown && note(`And ${count(total - shown, `more ${noun}`)}.`);

/** `share` is from 0 to 1. */
const bar = (share, label) =>
  h("span.meter", h("span.bar", h("i", { style: `width: ${100 * Math.max(0, Math.min(1, share))}%` })), label);

/** `options` are pairs of a value and its label. */
const select = (label, value, options, onChoose) =>
  h("select", { ariaLabel: label, onchange: (event) => onChoose(event.target.value) },
    options.map(([each, text]) => h("option", { key: each, value: each, selected: each === value }, text)));

function pager(page, pages, onTurn) {
  // A disabled button would drop the keyboard's focus.
  const turn = (label, to) => {
    const isPage = to >= 1 && to <= pages;
    return button(label, () => isPage && onTurn(to), { ariaDisabled: String(!isPage) });
  };
  return pages > 1 && h("div.pager", turn("Previous", page - 1), `${whole(page)} of ${whole(pages)}`, turn("Next", page + 1));
}

/** The items on the page that the address has under `name`, and the buttons that turn it. */
function paged(items, size, place, name) {
  const pages = Math.ceil(items.length / size);
  const page = Math.max(1, Math.min(parseInt(place[name]) || 1, pages));
  return [items.slice((page - 1) * size, page * size), pager(page, pages, (to) => go({ [name]: to }))];
}

/** One field and its button. */
function form(label, field, onSubmit) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(event.target.elements[0].value.trim());
  };
  return h("form.controls", { onsubmit }, h("input", field), h("button", label));
}
