// Where the answers come from: the server, or the report written into this page.

const KEY = "daimon-key";

/** `params` go in the body of a POST, or else in the query. */
async function request(path, params, method = "GET") {
  const given = Object.fromEntries(Object.entries(params).filter(([, value]) => value != null));
  const key = sessionStorage.getItem(KEY);
  const response = await fetch(method === "GET" ? `${path}?${new URLSearchParams(given)}` : path, {
    method,
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    body: method === "GET" ? null : JSON.stringify(given),
  }).catch(() => Promise.reject(new Error("The server is not answering.")));
  const answer = await response.json().catch(() => ({ error: `HTTP status ${response.status}` }));
  if (response.status === 401) dispatchEvent(new Event("locked"));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// As ISO 8601, since the unit of an epoch before 1974 cannot be told.
const moment = (ms) => (ms == null ? null : iso(ms));

const server = {
  live: true,
  hasPage: () => true,
  fleet: (clade) => request("v1/fleet", { clade }),
  timeline: (golem, asset, [since, until] = []) =>
    request("v1/timeline", { golem, asset, since: moment(since), until: moment(until) }),
  explanation: (golem, at) => request("v1/explanation", { golem, at: moment(at) }),
  contagion: (clade) => request("v1/contagion", { clade }),
  testament: (golem) => request("v1/testament", { golem }),
  recall: (golem, text) => request("v1/recall", { golem, text, k: 8, peek: true }, "POST"),
};

function fromReport(report) {
  const golems = new Map(report.golems);
  const clades = new Map(report.clades);
  const need = (found, otherwise) => {
    if (found == null) throw new Error(otherwise);
    return found;
  };
  const of = (golem) =>
    need(golems.get(golem), "This report has no page for that golem. Name it to `daimon report`.");
  return {
    live: false,
    writtenAt: report.fleet.now,
    hasPage: (golem) => golems.has(golem),
    assets: (golem) => of(golem).timelines.map((timeline) => timeline.asset),
    async fleet(clade) {
      if (clade == null) return report.fleet;
      const members = report.fleet.golems.filter((standing) => standing.clade === clade);
      return { ...report.fleet, total: members.length, golems: members };
    },
    timeline: async (golem, asset) =>
      of(golem).timelines.find((timeline) => timeline.asset === asset) ?? of(golem).timelines[0],
    async explanation(golem, at) {
      const distance = (each) => Math.abs(each.advice.as_of - (at ?? 2 ** 47));
      return of(golem).explanations.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    },
    contagion: async (clade) =>
      need(clades.get(clade), "This report leaves that clade out. Use `daimon report --clade`."),
    testament: async (golem) => need(of(golem).testament, report.gap),
    async recall(golem, text) {
      const words = text.toLowerCase().split(/\s+/);
      const matches = (hit) => words.every((word) => hit.text.toLowerCase().includes(word));
      return { hits: need(of(golem).memories, report.gap).filter(matches).slice(0, 8), notes: [] };
    },
  };
}

const report = JSON.parse(document.getElementById("report").textContent);
const source = report ? fromReport(report) : server;
