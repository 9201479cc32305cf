"""The sentiment vocabulary of operations, software, support and trading text.

Entries are separated by commas. In an entry, `a|b` is either word and `word*` is the word with its
regular endings. Hyphens count as spaces. The longest entry that matches wins. Weights are on
VADER's scale, -4 to 4, and override its own.
"""

_BE = "is|are|was|were|been|be|went|goes|going|gone|still|stayed|stays|remains|now|it's|we're"

FEELINGS: dict[float, str] = {
    -3.2: """
        data loss, breach*, ransomware, malware, hacked, exploited, compromised, exfiltrate*,
        exfiltration, stolen, theft, rug pull*, rugged, rugpull*, liquidated, margin call*,
        wipe* out, wiped, wipeout, blew|blown|blow* up, blowup, insolvent, insolvency, bankrupt,
        bankruptcy, meltdown, catastrophic, fatal, kernel panic, sev0|sev1, sev 0|1, split brain,
        unrecoverable, irrecoverable, bricked, rekt, flash crash*, dumpster fire, on fire,
        bloodbath, massacre*, defaulted, went|gone|going to zero, corrupt*, corruption
    """,
    -2.3: f"""
        fail*, crash*, crashloop*, crash loop*, segfault*, segmentation fault, sigsegv, sigabrt,
        core dump*, panic*, panicked, oom, oomed, oom kill*, deadlock*, livelock*, hang|hangs|hung,
        hanging, froze, frozen, freezes, freezing, broke, broken, breaks, unreachable, unavailable,
        unresponsive, unusable, unhealthy, inaccessible, offline, timed|times|timing|time out,
        refused, denied, rejected, aborted, died, dies, dying, dead, {_BE} down|red|dark,
        took|brought|take*|bring* down, fell|fall* over|apart, keeled over, went sideways|south,
        out of memory|disk|space|capacity|funds|money|gas|stock|connections, ran|run*|running out,
        no space left, disk|volume|queue|pool|partition|buffer full, is|was|are|were|nearly full,
        exhausted, exhaustion, depleted, drained, overloaded, overwhelmed, starved, starvation,
        ddos, denial of service, phishing, intrusion, unauthorized, unauthorised, forbidden, leak*,
        fraudulent, spoofed, hijack*, tampered, backdoor, lost, lose|loses|losing, stopped out,
        stop|stops hit|triggered, the|my|our stop hit|triggered,
        the|my|our stop was|got hit|triggered, stop loss hit|triggered, hit my|our|the stop|stops,
        stop loss was|got hit|triggered, hit my|our|the stop loss, hit stop, hit stop loss,
        stop|stops was|were|got hit|triggered|run, underwater, under water, in the red, depeg*,
        depegged, de peg|pegged, lost its|the peg, off peg, bled, bleed*, sandwiched, frontrun,
        front run|ran, whipsaw*, squeezed, got|getting burned|burnt|crushed|smoked|hammered|caught,
        went|moved|moving|goes|going|turned|ran|gapped against, wrong side|way, backfire*, selloff,
        sell off, sold off, capitulation, delisted, slashing, ate|eaten|eating|eats, gave back|up,
        gave it all back, churned, cancel* their|his|her, cancelled their|his|her, chargeback*,
        lawsuit*, sued, fined, locked out, stopped working|responding|sending|processing,
        stopped accepting|updating|syncing|serving|receiving|reporting|running|loading|writing,
        double charged|billed|counted|counting, charged|billed twice, overcharged, unacceptable,
        botched, borked, hosed, busted, toast, tank*, crater*, nosedive*, implode*, choke*, melted,
        melting, thrash*, wedged, clobbered, overwrote, destroyed, mangled, garbled, regressed
    """,
    -1.6: f"""
        errored, erroring, err, traceback, stack trace, stacktrace, unhandled, uncaught, threw,
        throwing, null pointer, nullpointer, nan, overflow*, underflow*, race condition*, flaky,
        flaking, flakiness, flap*, flapping, unstable, instability, intermittent, intermittently,
        degraded, degradation, degrading, sluggish, slowdown*, laggy, lagging, stall*, stuck,
        bottleneck*, throttled, throttling, rate limited, saturated, maxed, pegged at, pinned at,
        congested, congestion, contention, backed|backing|piling|piled|filling|filled up,
        fell|fall*|fallen|is|are|running behind,
        seconds|minutes|hours|days|weeks|blocks|messages behind, behind schedule, overdue, late,
        delayed, slipped, missed, misses, missing, stale, outdated, expired, invalid, malformed,
        illegal, incorrect, incorrectly, inaccurate, inconsistent, inconsistency, mismatch*,
        discrepancy, incomplete, incompatible, unsupported, unrecognized, unparseable, unreadable,
        undefined, unresolved, unpatched, unanswered, unpaid, unfilled, unhedged, unprofitable,
        unplanned, unexpected, unexpectedly, unexplained, unreliable, untrusted, insecure,
        unencrypted, misconfigured, misconfiguration, mispriced, misread, misjudged, miscalculated,
        misrouted, misfire*, insufficient, exceeded, exceeds, exceeding, over budget|quota|limit,
        over the limit|budget,
        too many|much|few|long|large|big|small|high|low|early|late|soon|tight|wide|often|thin,
        out of sync|range|bounds|date|order, diverged, diverging, drifted, drifting, skewed,
        disconnected, disconnects, connection reset|closed, reset by peer, evicted, killed,
        truncated, orphaned, duplicated, dropping|dropped packets|messages|events|requests|frames,
        dropping|dropped connections|writes|orders|rows|records, {_BE} dropped, silently,
        rolled|roll|rolling back, reverted, reverts, revert the, blocked, blocker*, blocking,
        halted, suspended, revoked, banned, blacklisted, email|emails|mail|payment bounced,
        bouncing, escalated, paged, woke, woken, alert|alerts|alarm|alarms fired|firing|triggered,
        tripped, warn, critical, suspicious, anomalous, abnormal, exposed, vulnerable, buggy,
        glitch*, hiccup*, brittle, fragile, clunky, janky, bloated, overheat*, faulty, defective,
        noisy, storm, flooded, flooding, hammering, spamming, thundering herd, infinite loop,
        false positive*|alarm*, reopened, recurred, recurring, resurfaced, came back again,
        acting up, forever, to a crawl, crawling,
        no response|reply|answer|luck|progress|liquidity|bids|backup|backups, no such, no route,
        not found|permitted|allowed|implemented, still waiting, keeps|kept restarting, restart loop,
        blank page|screen, white screen, accidentally, by mistake|accident, forgot, fat finger*,
        wasted, bearish, underperform*, illiquid, dried|drying|dries up, overfit*, overfitted,
        overleveraged, oversized, overtraded, overtrading, overpaid, chased, fomo, revenge trade*,
        falling knife, bull|bear trap, fakeout, chopped, downgraded, bad|poor fill*,
        below expectations|estimates|target|forecast|consensus, shortfall, deficit, headwind*,
        broke below|down|support, breakdown, invalidated, eroded, eroding, erased, evaporated,
        vanished, disappeared, worsen*, deteriorate*, costing us|me, cost us|me, should have,
        shouldn't have, layoffs, refund request*, want*|demand*|requested a refund, one|1 star,
        dissatisfied, complain*, unsubscribed, closed|close|finished|ended red, red day|week|month,
        slower, slowest, hallucinate*, reversed, returns|returned nothing|garbage,
        below|under my|our entry|cost, under forecast|target|plan, to a competitor, nothing happens,
        empty file|response|results|page, worse than, unrealized loss, fell short, went unnoticed,
        bought the top, prematurely, abruptly, unknown authority|host|error|column|command,
        read only file, processed|sent|executed|paid|ran|submitted|applied twice, run over,
        gapped through, far|well|way below|behind|short, red days|weeks|months|candle*,
        from|off its|the peak|high|highs, sitting in, for hours|days|weeks,
        for two|three|four|five|six|several hours|days, muted, unassigned, unschedulable, unbound,
        unmounted, uninitialized, unavailability, undelivered, undeliverable, unconfirmed,
        unverified, unsynced, untested, undetected, unnoticed, unmonitored, unaccounted, unfunded,
        undercollateralized, underfunded, underestimated, overestimated, overexposed, overran,
        overrun, overshot, overspent, overwritten, misaligned, mislabeled, misplaced, malfunction*,
        back off restarting, image pull, bad gateway, gave up, giving up, limit reached|hit,
        hit the|its limit, quota reached, already in use, does|did not exist, doesn't exist,
        spinning, spins, looping, rebooted itself, rebooting, locked|locks|seized up, dead end,
        went quiet|silent, gone quiet|silent, blindsided, caught off guard, slipped through,
        knocked out|over|offline, kicked out|off, cut off, impacted, affected, disrupted,
        interrupted, impaired, stranded, trapped, clogged, hogging, swamped, buckled, strained,
        wrong, left money, shaken out, wicked out, dumped, dumping, bagholding, holding the bag,
        faded, fizzled, stopped me|us out, wrote|written off, write off, haircut, diluted, dilution,
        card|payment|transaction declined, was|were declined, disputed, lapsed, walked away,
        pulled out, fell through, at a loss, sold the bottom, picked off, adverse, wrongly
    """,
    -0.9: """
        slow*, slowly, retrying, workaround, deprecated, postponed, skipped, partial fill*,
        partially, choppy, volatile, thin, crowded, overbought, stretched, expensive, costly,
        tech|technical debt, typo*, confusing, at risk, running low|hot, approaching, nearing,
        cancelled, canceled, spotty, manually again, unclear, busy, yet again, still
    """,
    0.9: """
        complete|completed|completes, finished, done, merged, deployed, delivered, landed, ready,
        verified, validated, accepted, renewed, upgraded, online, operational, intact, consistent,
        responsive, in sync, on time|track|schedule|budget|target, as expected|planned|intended,
        within budget|limits|tolerance|target|slo|sla|spec, steady, held, holding up, cheap,
        simplified, cleaned up, automated, hardened, reconciled, converged, matches|matched, ok,
        normal, normally, nominal, quiet, uneventful, instantly, instant, quickly, quick, correctly,
        properly, accurate, valid, launched, shipped, handled, absorbed
    """,
    1.6: f"""
        passed, passing, passes, tests|checks|all|builds pass, {_BE} green|live|up, all green,
        green, up and running, healthy, stable, reliable, reliably, smooth, smoothly, cleanly,
        seamless, seamlessly, snappy, fast, performant, optimized, optimised, speedup*, sped up,
        speeds up, works, worked, {_BE} working, working fine|well|again|now|great, approved, lgtm,
        signed off, ship it, ahead of schedule|plan|target|forecast, under budget,
        first try|attempt, survived, withstood, held up, caught early, paid off|out,
        pays|paying off, saved, saves, shaved, freed, reclaimed, in the money|black|green,
        in my|our favor|favour, bullish, profitable, profitably, outperform*, beat|beats|beating,
        rallied, rally, rallying, breakout, broke out|above, break* out,
        hit|reached|met target|targets|goal, tailwind*,
        hit|reached|met|meets the|my|our|its|their target|targets|goal|sla|slo|deadline,
        target|targets hit|reached|met, target was hit|reached|met,
        take profit hit|triggered|filled, took profit|profits, locked in, banked, pocketed, earned,
        netted, made money,
        exceeded|exceeds|above expectations|estimates|target|targets|forecast|goal|consensus,
        exceeded the|our|its|my target|forecast|goal, price improvement, good|great|clean fill*,
        played out, closed the deal, signed the|a contract|deal, kudos, shoutout, shout out, props,
        milestone, achieved, five|5 star*, thumbs up, did the trick, spot on, all clear, no brainer,
        can't wait, cannot wait, can't complain, winner*, protected, cushioned, without a hitch,
        zero downtime, faster, quicker, cheaper, days|weeks early, no one noticed, nobody noticed,
        like a charm, snappier, smoother, leaner, cleaner, safer, healthier, sturdier,
        kept|keeps serving|running|working, stayed|remained available|online|flat, unaffected,
        uninterrupted, unharmed, highly available, fully available, self healed, caught it|this,
        flagged it|the, in time, ahead of time, bounced, ripped, ripping, popped, printed money,
        to target, green day*|week*|month*, new high|highs, collected the full, full premium,
        in profit, at a profit, well timed, right call, paid for itself, came out ahead,
        came through, pulled it off, went through, goes through, went live, good to go,
        back on track, back in business, doing its job, did its job, top performer, streamlined,
        accelerated, surpassed, outpaced, topped, rock solid, solid, scaled well, upsold
    """,
    2.6: """
        succeed*, success, successful, successfully, flawless, flawlessly, breakthrough, nailed,
        crushed|killed|killing|crushing|smashed it, all time high*, record high*|profit*|revenue,
        record quarter|month|week|day|sales, windfall, jackpot, home run, lifesaver, life saver,
        game changer, blazing, blazingly, mooned, couldn't be happier|better, never been better
    """,
}

#: Bad to have at all, and worse when there is more.
HARMS: dict[float, str] = {
    -3.0: "outage*, fraud, liquidation*, exploit|exploits",
    -2.0: """
        error*, error rate*|count*, failure*, failure rate*, crashes, crash rate*, exception*, bug*,
        defect*, fault*, incident*, downtime, regression*, timeouts, vulnerability*, cve*,
        packet loss, violation*, complaint*, disruption*, interruption*, problem*, attack*
    """,
    -1.2: """
        warning*, timeout, issues, conflict*, anomaly*, escalation*, backlog, lag, delay|delays,
        churn, churn rate, slippage, outflow*, cancellations, retries, duplicates, spam, rollback*,
        rejections, rejects, penalty*, evictions, flakes, false positives, toil, bloat
    """,
}

#: Harms that are often written with a minus sign, which then does not mean "less".
LOSSES = "loss, losses, drawdown*, impermanent loss"

#: These quantities are neither good nor bad until they rise or fall.
COSTS = """
    latency*, p50|p75|p90|p95|p99|p999, response|load|build|startup|wait|query|boot|run time*,
    resolution|recovery|processing|deploy|compile|handle|cycle|lead|render time*, time to, runtime,
    duration, ci, builds, cold start*, ttfb, mttr, jitter, cpu, memory, ram, heap, disk usage,
    utilization, utilisation, load average, footprint, overhead, queue, queue depth|length,
    bundle|image|binary size, gc, pause|pauses, allocations, temperature, cost*, spend, spending,
    bill|bills, expenses, fee|fees, gas, gas price*, burn, burn rate, debt, risk, volatility, vix,
    variance, spread|spreads, funding cost*, borrow rate*, inflation, unemployment, tickets,
    ticket volume, refunds, alerts, alarms, pages, noise, restarts, miss rate, cache misses,
    bounce rate, abandonment, attrition, complexity, tracking error, pressure, wait|waits
"""

BENEFITS = """
    throughput, uptime, availability, reliability, stability, performance, speed, efficiency,
    capacity, headroom, free space|memory|disk, disk space, bandwidth, qps|rps|tps|fps, coverage,
    accuracy, precision, recall, quality, score|scores, hit|success|pass|win|fill rate*|ratio,
    cache hits, conversion*, conversion rate*, retention, engagement, adoption, signups, sign ups,
    subscribers, active users, installs, sales, bookings, revenue*, mrr|arr, income, earnings, eps,
    margin|margins, cash, cash flow, runway, satisfaction, csat|nps, rating*, morale, productivity,
    pnl, p&l, roi, return|returns, yield, apy|apr, sharpe, sortino, alpha, edge, expectancy, equity,
    nav, balance, portfolio, account, fund, book, position*, stock*, shares, price|prices, market*,
    btc|eth|sol, bitcoin, ether, token, index, nasdaq, s&p, liquidity, tvl, collateral, guidance,
    health factor, dividend*, demand, growth, confidence, value, inflows
"""

#: Good to have at all, and better when there is more.
GAINS = "profit|profits, gain|gains, savings"

#: Keyed by the weight that a word has when no quantity is near it.
RISES: dict[float, str] = {
    0.0: """
        up, rise*, rose, risen, increase*, grow*, grew, grown, climb*, jump*, high, higher, highest,
        highs, more, raise*, double*, triple*, quadruple*, widen*, wide, wider, longer, bigger,
        larger, expand*, lift*, elevated, heavy, huge, uptick, crept|creep* up, shot|ticked up,
        surge*, through the roof, swelled
    """,
    1.2: "gained, gaining, soar*, skyrocket*, boost*",
    -1.0: "spike*, balloon*, explode*",
}
FALLS: dict[float, str] = {
    0.0: """
        decrease*, reduce*, reduction, lower*, low, lowest, lows, less, fewer, cut|cuts|cutting,
        halve*, shrink*, shrank, shrunk, narrow*, tighten*, tighter, shorter, shortened, smaller,
        trimmed, slashed, ease*, drop|drops, minimal, negligible, tiny, back down, down to|from,
        came|come*|coming down, is|are|was|were|went|now down to|from|by
    """,
    -1.0: "down, dropped, dropping, fall*, fell, fallen, decline*, dip|dips|dipped, slid, negative",
    -2.3: "plunge*, plummet*, collapse*, tumble*, slump*, sank, sinking, gapped down",
}

#: Good news that also cancels the trouble it is about.
REMEDIES = """
    resolved, resolves, fixed, fixes, patched, hotfixed, repaired, mitigated, remediated, solved,
    recover*, restored, corrected, cleared, eliminate*, unblocked, stabilized, stabilised, healed,
    saved us|me, caught the|a|an, averted, avoided, dodged, sidestepped, escaped, got out,
    covered the, offset the, made up for, never reached users|customers|production|prod, rescued,
    salvaged, reconnected, revived, rectified, debugged, untangled, defused, neutralized, cured,
    settled|calmed down, prevented, thwarted, contained, subsided, sorted out, squashed, plugged,
    back up|online, back to normal|baseline|green|healthy, returned to normal|baseline, rebounded,
    bounced back, regained, recouped, made|won|clawed back, repegged, caught up, went|gone away,
    is|are|now gone, is over, got rid, cleaned out, improve*, improvement*, resumed, reinstated
"""

#: These words are remedies in a clause that names a problem, and neutral otherwise.
ENDINGS = "stopped, ended, removed, closed out, addressed, gone, ceased, rid"

#: These events are neutral when they happen, and negative when they do not.
EXPECTED = """
    work*, respond*, start*, boot*, load*, connect*, reach*, reachable, available, accessible, run*,
    running, compile*, build*, pass, open*, send*, sent, receive*, arrive*, find, fill*, execute*,
    sync*, update*, render*, show*, log in, login, sign in, access, parse*, resolve, fix, match,
    finish, converge, settle*, fire|fired, trigger*, reply*, answer*, notice*, hold, scale, enough,
    meet|met, come|came, install*, read, write, acknowledge*, notified, recognized, authorized
"""

#: Keyed by the weight with nothing to negate. VADER's own negations are added at 0.
NEGATIONS: dict[float, str] = {
    0.0: "no, no more|longer, nobody, no one, free of, hardly, barely",
    -1.5: "cannot, can't, cant, can not, couldn't, could not, won't, never, lack*",
    -2.3: "unable, fail* to, refuse* to",
}

#: What follows counts for more than what came before.
CONTRASTS = "but, however, yet, until, then, finally, eventually"
#: What follows is background, and counts for less.
BACKGROUNDS = "after, despite, although, though, even though|with, following, since, during"
#: What follows has not happened.
CONDITIONS = """
    if, unless, whether, whenever, in case, to avoid|prevent|detect|handle|track|catch|reduce,
    how to, make sure, ensure, check* for, look* for, watch* for, scan* for, going to, plan* to
"""
#: The sentence says how something is set up, or what someone will do.
DESCRIPTIONS = """
    is|are set|configured|defined|stored|calculated|computed|measured|documented|located|listed,
    is|are logged|written|kept|recorded|reported|sent|tracked|routed|retained|reviewed|expressed,
    default* to, by default, scheduled, planned, runs every|nightly|daily|hourly|weekly, means,
    refers to, stands for, consists of, describes, explains, defines, lists, accepts, specifies,
    uses, writes, contains, includes, records its|the|each, report|chart|table shows, determines,
    controls, stores, tracks, agenda, reminder, todo, will be, placed a, set a|the
"""
#: Opening a sentence, before an article, these give an instruction.
INSTRUCTIONS = """
    add, check, review, update, set, run, use, see, read, open, close, list, log, record, send,
    move, copy, rename, create, write, document, configure, enable, disable, restart, kill, stop,
    terminate, abort, drop, delete, remove, rotate, monitor, track, export, attach, assign, place,
    calculate, compute, show, print, return, throw, raise, catch, increase, reduce, lower, cancel
"""
ARTICLES = "a, an, the, all, any, each, every, your, this"

#: After a loaded word, these make it the name of a thing: "error log", "incident channel".
ARTIFACTS = """
    log|logs, logging, handler*, handling, code|codes, message format, channel, template*, policy*,
    dashboard*, tracker, tracking, reporter, reporting, runbook*, playbook*, drill*, plan, review,
    meeting, threshold*, setting*, parameter*, field*, column*, flag, class, type|types, metric*,
    budget, limit|limits, level, rule|rules, scan|scanner, detection, protection, prevention,
    filter, triage, bounty, suite, testing, test|tests, criteria, statement, process, procedure,
    team, commander, response, grooming, tolerance, function, value, page, model, price, target
"""

#: Names and idioms whose words would otherwise count.
IDIOMS = """
    stop loss, stop losses, take profit, profit and loss, dead letter*, fail over|fast|safe,
    disaster recovery, recovery point|plan|mode, chaos test*|engineering|monkey, kill switch,
    stress test*, smoke test*, sanity check*, health check*, blue green, best effort, best bid|ask,
    best practice*, garbage collection|collector, post mortem, root cause, lazy load*, hard drive,
    fixed income|rate|size|width|point|at|interval|fee|cost, critical path|section, happy path,
    open interest, interest rate*, fair value, good till|til|until, fill or kill, iron condor,
    risk free, credit card*, customer success, linear|logistic regression, standard error,
    set|sets|setting|spin*|spun|scale*|pick*|look*|sign*|follow*|wrap*|show*|bump*|warm* up,
    scale*|shut*|shutting|spin*|spun|wind*|tear*|tore|write*|wrote|sit*|sat|drill*|break down,
    up to, up for, moved|raised|trailed the|my|our stop, trailing stop, value at risk,
    free plan|tier|trial, bought|buy|buying the dip,
    kill the|a|that|this|all|any process|job|task|pod|session|query|old|stale, back up the, as well,
    kind of, sort of, not only, no change*, hang* out, hang on, passed to|as|into|through|along,
    works on|by|with|at, worked on|with|at, working on|from|with, held on|at|in|every, tx, txs, fyi,
    aml, lts, jp, po, qt, dx, ff, bl, gt, l, xp, np, wp, kk
"""

#: Loaded in everyday speech, but plain terms of the trade in technical text.
JARGON = """
    kill|kills|killing, terminate*, abort|aborts, destroy|destroys, purge*, delete*, dump|dumps,
    stop|stops|stopping, block|blocks, cancel|cancels, ignore*, exclude*, expose|exposes, force*,
    disable*, drain|drains|draining, interrupt|interrupts, lock*, suspend, reject, defer*, escape*,
    zombie*, orphan, daemon*, slave*, dirty, lazy, greedy, naive, hard, hide*, hidden, empty, fake,
    mock*, dummy, strike*, gross, limited, restricted, charge*, pay*, liability*, argument*, alert,
    alarm, bias, stress, chaos, blame, poison, trap, isolate*, isolation, freeze, retire*, leave*,
    noisy neighbor, odd, weight, hedge*, exposure, offset, severity, emergency, discard*, suppress*,
    accept|accepts, active, agreement*, allow*, asset*, certain, clean, clear, commit*, committed,
    create*, creation, credit*, determine*, dynamic, energy, engage*, extend*, flexible, free,
    fresh, giving, grant*, hand, important, interest, join*, like, natural, number, original, party,
    play*, please, promote*, promise*, responsible, safe, safety, save, secure, security,
    securities, share|shared|sharing, significant, solution*, spark, swift, straight, support*,
    sure, top, treasury, true, trust*, truth, values, want*, yes, smart, kind, help, helper*,
    feature*, optimize, optimization, optimizer, optimistic, pessimistic, priority, privilege*,
    reward*, benefit*, bonus, honor*, respect*, friendly, graceful*, novel, pretty, rich, super,
    strength, integrity, authority, definite, special, prepare*, entitled, invite*, welcome,
    attachment*, validate|validates, verify, verification, approval*, acceptance, outstanding,
    mature*, maturity
"""

#: Any of these, an identifier or a quantity marks a text as technical.
TOPICS = """
    process*, job*, task*, thread*, worker*, service*, server*, host*, node*, pod*, container*,
    cluster*, instance*, replica*, shard*, broker*, consumer*, topic, database*, db, table*, query*,
    row*, schema*, cache*, disk*, file*, folder, directory, bucket*, api*, endpoint*, request*,
    http, session*, connection*, socket*, port, network, dns, tls, ssl, certificate*, cert*, proxy,
    gateway, firewall, config*, configuration, script*, command*, method*, module*, library, repo*,
    repository, branch*, pr, git, ci, pipeline*, deploy*, deployment*, release*, rollout,
    migration*, prod, production, staging, kubernetes, docker, redis, kafka, postgres, sql, cron,
    backup*, app, site, system*, software, version*, user*, client*, customer*, ticket, invoice*,
    payment*, checkout, data, dataset*, batch*, key|keys, variable*, default, signal*, sprint,
    vendor*, pid, order*, trade*, trading, trader*, bot, strategy*, option*, futures, bond*,
    contract*, exchange*, wallet*, pool*, vault*, swap*, transaction*, chain, oracle, protocol*,
    bid*, ticker, etf*, fx, leverage, rebalance*, backtest*, bps, usdc, usd, settlement, expiry,
    venue*, desk, assets, error*, timeout*, incident*, outage*, exception*, bug*, alert*, log|logs,
    test*, checks, build|builds, engineer*, id, stderr, stdout, churn, backlog, slippage, drawdown*,
    code, dashboard*, metric*, webhook*, login, billing, refund*, subscription*, sla, slo, patch*,
    upgrade*, dependency*, entry, profit*, loss|losses, hedge*, shares, risk, margin*, yield*,
    cost*, traffic, router, scheduler, credentials, revenue, tunnel*, terminal, shell, vm|vms, ssh,
    vpn, cli, sdk, url, json, feature*, commit*, merge*, premium, funding, cloud, storage, monitor*,
    canary, payload*, parser, compiler, runner, mailbox, report*, agent*, model*, tool*, function*,
    packet*, partition*, region*, volume, nightly, threshold*
"""

EMOJI: dict[float, str] = {
    1.8: "✅ ✔ 🟢 🚀 📈 👍 🎉 🙌 💪 💯 🏆 💰 ❤ 👏 🥳",
    -1.8: "❌ ✖ ✗ 🔴 🚨 📉 👎 💥 💀 ⚠ ⛔ 🛑 🤦 🐛",
    0.0: "🔥",
}

#: Codes, and the words that they stand for. Each pattern is bounded, so matching is linear.
CODES: dict[str, str] = {
    r"\b(?:http|status|code|return(?:s|ed|ing)?|got|getting|throwing|serving|with)"
    r"[ :=]{1,3}(?:an? )?(?:4[012]\d|50\d)\b(?![.,]\d|%| ?(?:ms|rows|users|items))": "error",
    r"\b(?:[45]xxs?|(?:40[1-9]|429|50[1-4])s|500s(?! timeout))\b": "errors",
    r"(?<=\S )(?:40[1349]|429|50[0234])(?= (?:get|post|put|\d{1,6} ?ms)\b)": "error",
    r"\b(?:get|post|put|delete|patch) /\S{0,200}(?: http/\S{1,5})? [45]\d\d\b": "error",
    r"\bexit(?:ed)?(?: with)?(?: (?:code|status))?[ :=]{1,3}0\b": "completed",
    r"\bexit(?:ed(?: with)?(?: code| status)?| code| status)[ :=]{1,3}[1-9]\d{0,2}\b": "failed",
    r"\b(?:9\d|100)% (?:full|used|cpu|memory|disk)\b": "saturated",
    r"\b(?:cpu|disk|memory|heap)(?: usage)?(?: is)? (?:at|hit|reached) (?:9\d|100)%": "saturated",
    r"\boff (?=\d{1,3}(?:\.\d{1,2})?%)": "down",
    r"\bnon-?zero exit\b": "failed",
    r"\be(?:conn(?:refused|reset|aborted)|timedout|noent|nospc|nomem|acces|perm|pipe)\b": "error",
}

#: In valence units, added after the text is scored.
SOURCE_BIAS: dict[int, str] = {
    -70: "fatal, critical, incident, outage, breach, liquidation, crash",
    -45: "error, exception, failure, loss, complaint",
    -20: "warning, warn, alert, correction, criticism",
    30: "success, profit, win, fix, resolution",
    55: "praise, achievement, breakthrough",
}
