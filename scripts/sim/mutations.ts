export interface Mutation {
  readonly name: string;
  readonly file: string;
  /** It must match exactly once, so that a change of the source cannot quietly disarm the mutation. */
  readonly find: RegExp;
  readonly put: string;
  /** Only the seeds with messages, events and timers can notice it. Those cost more, so it is in no share. */
  readonly effects?: true;
  /** The race is too rare for the seeds to meet. This file of tests stages it, and must fail in the simulator's place. */
  readonly stagedIn?: string;
}

/** The text of its file, with the mechanism taken out. */
export function mutated(text: string, { file, find, put }: Mutation): string {
  const pieces = text.split(find);
  if (pieces.length !== 2) throw new Error(`${String(find)} matches ${pieces.length - 1} times in ${file}`);
  return pieces.join(put);
}

/** Each takes one safety mechanism out of a copy of the source. */
export const MUTATIONS: readonly Mutation[] = [
  {
    name: "marks",
    file: "src/actors/address/mark-ledger.ts",
    find: /mark && !isPast\(mark, claim\.offset, claim\.rank\)/,
    put: "false",
  },
  {
    name: "series-marks",
    file: "src/actors/address/mark-ledger.ts",
    find: /series\.offsetAt\(series\.length - 1\)/,
    put: "series.offsetAt(seen)",
  },
  {
    name: "series-order",
    file: "src/actors/consumer/in-flight.ts",
    find: /this\.#endSeries\(admitted\.operation\.address\.uri\);/,
    put: "",
  },
  {
    name: "giving-up-in-doubt",
    file: "src/actors/consumer/route-intake.ts",
    find: /if \(reservation\?\.isGivingUp\)/,
    put: "if (false)",
    stagedIn: "test/actors/sources/route-records.test.ts",
  },
  {
    name: "tombstone",
    file: "src/actors/commit/document-committer.ts",
    find: /if \(marks\.length === 0\) return this\.#remove/,
    put: "if (true) return this.#remove",
  },
  {
    name: "generation-check",
    file: "src/actors/commit/document-committer.ts",
    find: /live\.length > 0 \? tombstone\?\.edition : undefined/,
    put: "undefined",
  },
  {
    name: "second-look",
    file: "src/actors/commit/document-committer.ts",
    find: /if \(!unchanged\)/,
    put: "if (false)",
  },
  {
    name: "failure-list",
    file: "src/actors/address/mark-ledger.ts",
    find: /if \(!listed\) return DUPLICATE;/,
    put: "return DUPLICATE;",
  },
  {
    name: "own-revision",
    file: "src/actors/commit/verify-write.ts",
    find: /found\?\.metadata\?\.revision\.equals\(write\.metadata\.revision\)/,
    put: "found?.metadata",
  },
  {
    name: "confirming-rewrite",
    file: "src/actors/commit/verify-write.ts",
    find: /if \(durableReads\) return/,
    put: "return",
  },
  {
    name: "writer-mark",
    file: "src/actors/address/mark-ledger.ts",
    find: /return seen !== undefined && /,
    put: "return false && ",
  },
  {
    name: "key-mark",
    file: "src/actors/keys/key-marks.ts",
    find: /seen === "complete" \|\| seen\?\.answered\[index\] === "1"/,
    put: "true",
  },
  {
    name: "key-row-second",
    file: "src/actors/keys/open-key.ts",
    find: /this\.#readAt > moment/,
    put: "true",
  },
  {
    name: "key-copy",
    file: "src/actors/keys/key-copies.ts",
    find: /this\.#counts\.get\(claim\) === false/,
    put: "false",
  },
  {
    name: "contiguous-prefix",
    file: "src/actors/consumer/offset-tracker.ts",
    find: /return this\.oldest\?\.offset \?\? this\.#reached;/,
    put: "return this.#reached;",
  },
  {
    name: "epoch-fence",
    file: "src/actors/store/series-task.ts",
    find: / && !this\.#series\.tenure\.revoked/,
    put: "",
  },
  {
    name: "first-definition",
    file: "src/actors/consumer/reservation.ts",
    find: /definitions\.decoderOf\(definition\)/,
    put: "definitions.decoderOf(this.#parts.definitions.id)",
  },
  {
    name: "inherited-offsets",
    file: "src/actors/consumer/reservation.ts",
    find: /Math\.max\(untaken, this\.#inherited\)/,
    put: "untaken",
  },
  {
    name: "rank",
    file: "src/model/marks.ts",
    find: /rank > mark\.rank/,
    put: "false",
  },
  {
    name: "failure-rank",
    file: "src/actors/address/mark-ledger.ts",
    find: / \|\| \(found\.rank \?\? 0\) - rank/,
    put: "",
  },
  {
    name: "given-up",
    file: "src/actors/consumer/route-intake.ts",
    find: /yielded\.kind === "bad" \? yielded : GIVEN_UP/,
    put: "yielded",
  },
  {
    name: "inherited-time",
    file: "src/actors/consumer/route-intake.ts",
    find: /INHERITED_TIME_LIMITS = 5/,
    put: "INHERITED_TIME_LIMITS = 1",
  },
  {
    name: "former-group",
    file: "src/actors/consumer/partition-starter.ts",
    find: /await stopByFormerGroup\(this\.#context, standing, earlierGroups\)/,
    put: "undefined",
  },
  {
    name: "replay-row",
    file: "src/actors/address/replay-marks.ts",
    find: /return id !== undefined && \(this\.#done/,
    put: "return false && (this.#done",
  },
  {
    name: "open-row",
    file: "src/actors/feeds/feed-journal.ts",
    find: /feed\.rows\.plan\(keys, \{ open: true \}\)/,
    put: "feed.rows.plan(keys)",
  },
  {
    name: "guarded-copy",
    file: "src/actors/feeds/store-target.ts",
    find: /delivery\.failures\[index\]\?\.outcomeUnknown/,
    put: "false",
  },
  {
    name: "topic-audit",
    file: "src/actors/feeds/topic-audit.ts",
    find: /stamp\.epoch >= \(epochs\[stamp\.partition\] \?\? 0\)/,
    put: "true",
  },
  {
    name: "relay-mark",
    file: "src/actors/address/mark-ledger.ts",
    find: /return seen !== undefined && /,
    put: 'return !tag.writer.startsWith("~") && seen !== undefined && ',
    effects: true,
  },
  {
    name: "relay-fence",
    file: "src/actors/address/fold.ts",
    find: /if \(sameRow\(sent, after\)\)/,
    put: "if (false)",
    effects: true,
  },
  {
    name: "chain-walk",
    file: "src/actors/effects/settle-row.ts",
    find: /latest\.stamp > id\.stamp/,
    put: "false",
    effects: true,
  },
  {
    name: "known-rows",
    file: "src/actors/effects/relay.ts",
    find: /knownSinceMs = knownBefore\.get\(key\)/,
    put: "knownSinceMs = this.#known.get(key)",
    effects: true,
  },
  {
    name: "held-up-senders",
    file: "src/actors/effects/relay.ts",
    find: /heldUp\.has\(uri\)/,
    put: "false",
    effects: true,
  },
  {
    name: "confirmed-takeover",
    file: "src/actors/effects/relay.ts",
    find: /const held = await this\.#table\.save\(/,
    put: "const held = found ?? await this.#table.save(",
    effects: true,
    stagedIn: "test/actors/effects/races.test.ts",
  },
  {
    name: "stale-marks",
    file: "src/actors/commit/document-loader.ts",
    find: /areStaleMarks\(own, tombstone\)/,
    put: "false",
    effects: true,
    stagedIn: "test/actors/effects/races.test.ts",
  },
  {
    name: "effects-tombstone",
    file: "src/actors/address/cycle.ts",
    find: /if \(base\.tombstone \|\| !needsTombstone/,
    put: "if (true || !needsTombstone",
    effects: true,
  },
  {
    name: "refiled-wake",
    file: "src/actors/address/fold.ts",
    find: /this\.effects\.heard\(tick\);/,
    put: "",
    effects: true,
  },
  {
    name: "settling-rounds",
    file: "src/actors/effects/settle.ts",
    find: /deepest < rounds/,
    put: "rounds > 0",
    effects: true,
    stagedIn: "test/actors/effects/messages.test.ts",
  },
  {
    name: "settled-sweep",
    file: "src/actors/timers/sweep.ts",
    find: / \|\| !\(await parts\.settle\(stores, vigil\)\)/,
    put: "",
    effects: true,
  },
  {
    name: "kept-wake",
    file: "src/actors/timers/sweep.ts",
    find: /if \(!\(await \(rows\[0\]\?\.sends/,
    put: "if (false && !(await (rows[0]?.sends",
    effects: true,
    stagedIn: "test/actors/timers/timers.test.ts",
  },
];
