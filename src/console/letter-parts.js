import { html, nothing } from "lit-html";
import { longText } from "./document-view.js";
import { MAX_SHOWN_CHARS } from "./json-text.js";
import { actorLink, badge, count, counted, facts, failureText, notice, time } from "./parts.js";
/** @import { Dismissal, Replay, WholeLetter } from "../http/console/answers.js" */

/** @param {WholeLetter} letter */
export function letterView(letter) {
  const { record, copies } = letter;
  const headers = Object.entries(record?.headers ?? {});
  return html`${facts([
    ["Status", badge(letter.status)],
    ["From", `${letter.origin} ${letter.name}`],
    ["Partition", `${letter.topic}/${letter.partition}`],
    ["Offset", count(letter.offset)],
    ["First failed", time(letter.failed_at)],
    ["Failed again", copies > 1 ? time(letter.last_failed_at) : undefined],
    ["Copies", count(copies)],
    ["Sent by", letter.sender && actorLink(letter.sender)],
  ])}
  ${failureText(letter.failure)} ${failureText(letter.record_failure)}
  ${record && [bytesView("Key", record.key), bytesView("Value", record.value), headers.map(([name, bytes]) => bytesView(`Header ${name}`, bytes))]}`;
}

/** Exactly as they are: a dead letter's value may be broken in ways that laying it out would hide. @param {string} label @param {NonNullable<WholeLetter["record"]>["key"]} bytes */
function bytesView(label, bytes) {
  const note = bytes === null ? "None" : bytes.encoding === "base64" ? "Not text, so in base64" : "";
  return html`<header>
      <h3>${label}</h3>
      <small>${note}</small>
    </header>
    ${bytes && longText(label, { text: bytes.data.slice(0, MAX_SHOWN_CHARS), cut: bytes.data.length > MAX_SHOWN_CHARS })}`;
}

/** @param {Replay | Dismissal} outcome */
export function outcomeView(outcome) {
  const { refused, refusals, already_resolved: resolved } = outcome;
  const done =
    "replayed" in outcome
      ? `Put ${counted(outcome.replayed - resolved, "letter")} on the Log. The status tells what came of it.`
      : `Dismissed ${counted(outcome.dismissed, "letter")}.`;
  const reasons = refusals.map(({ position, failure }) =>
    failureText({ ...failure, message: `${position}: ${failure.message}` }),
  );
  return html`${notice("quiet", `${done}${resolved > 0 ? ` Left ${count(resolved)} resolved.` : ""}`)}
  ${refused > 0 ? notice("warn", html`Refused ${counted(refused, "letter")}.${reasons}`) : nothing}`;
}
