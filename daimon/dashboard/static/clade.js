// A clade: who caught what from whom.

const DRAWN_LINKS = 24;
const FLOW = { width: 640, left: 170, right: 470, lane: 40, label: 22 };

function flowChart(links, clade) {
  const senders = [...new Set(links.map((link) => link.sender))];
  const receivers = [...new Set(links.map((link) => link.receiver))];
  const height = FLOW.lane * Math.max(senders.length, receivers.length, 3);
  const y = (names, name) => (height * (names.indexOf(name) + 0.5)) / names.length;
  const middle = (FLOW.left + FLOW.right) / 2;

  const band = (link) => {
    const [from, to] = [y(senders, link.sender), y(receivers, link.receiver)];
    const d = `M${FLOW.left},${from} C${middle},${from} ${middle},${to} ${FLOW.right},${to}`;
    const width = 2 + 16 * (link.moved / (links[0].moved || 1));
    return svg("path", { d, class: link.emotion, "stroke-width": width },
      svg("title", {}, `${link.receiver} from ${link.sender}: ${count(link.catches, "time")}, most of all ${link.emotion}`));
  };
  const nodes = (names, x, side) => names.map((name) => {
    const short = [...name.slice(clade.length + 1)];
    const at = y(names, name);
    return svg("a", { href: href({ golem: name }) },
      svg("rect", { x: x - 2, y: at - 12, width: 4, height: 24, rx: 2 }),
      svg("text", { x: x + 10 * side, y: at + 4, "text-anchor": side < 0 ? "end" : "start" },
        short.slice(0, FLOW.label).join("") + (short.length > FLOW.label ? "…" : "")));
  });
  return svg("svg", { class: "flow", viewBox: `0 0 ${FLOW.width} ${height}` },
    links.map(band), nodes(senders, FLOW.left, -1), nodes(receivers, FLOW.right, 1));
}

function contagionPage({ total, links, catches }, clade) {
  if (!total) return card("Who caught what from whom", note("Nobody in this clade has caught a feeling."));
  const linkRow = (l) => row(golemLink(l.sender), golemLink(l.receiver), feeling(l.emotion), l.catches, l.moved.toFixed(2));
  const catchRow = (c) => row(
    h("span.nowrap", when(c.as_of)), golemLink(c.receiver, { at: c.as_of }), feeling(c.emotion),
    h("span.clip", { title: c.cause }, c.cause));
  return h("div.columns.even",
    card(["Who caught what from whom", h("span.muted", "senders on the left; wider moved the mood more")],
      flowChart(links.slice(0, DRAWN_LINKS), clade),
      table(["From", "To", "Most of all", "Times", "Moved"], links.map(linkRow))),
    card(["Latest catches", h("span.muted", `of ${total.toLocaleString("en")}`)],
      table(["UTC", "Who", "Caught", "Cause"], catches.map(catchRow))));
}

async function cladeView(clade) {
  const contagion = h("div.contagion");
  const [members] = await Promise.all([
    fleetView(clade),
    load(contagion, source.contagion(clade), (found) => contagionPage(found, clade)),
  ]);
  return [contagion, members];
}
