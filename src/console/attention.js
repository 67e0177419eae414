// What a redraw must not do to the reader: move the keyboard's focus, or open something where it cannot be seen.

/** A panel of which less than this shows counts as out of view. */
const ENOUGH_PX = 280;

/** @type {WeakMap<Element, string>} */
const revealed = new WeakMap();

/**
 * lit-html reuses a list's elements by their place, so after a reordering the focused one stands for another row. Focus
 * follows its `data-key` within its card, and rests on the card when that row or control has gone.
 * @param {() => void} draw
 */
export function keepingFocus(draw) {
  const focused = document.activeElement;
  const key = focused?.getAttribute("data-key");
  const card = focused?.closest("section");
  draw();
  if (!card?.isConnected || (focused?.isConnected && focused.getAttribute("data-key") === key)) return;
  const same = key ? card.querySelector(`[data-key="${CSS.escape(key)}"]`) : null;
  card.tabIndex = -1;
  (same instanceof HTMLElement || same instanceof SVGElement ? same : card).focus({ preventScroll: true });
}

/** Scrolls to each element whose `data-reveal` has changed, which says what it shows, unless it is in view. */
export function revealNews() {
  for (const element of document.querySelectorAll("[data-reveal]")) {
    const subject = element.getAttribute("data-reveal") ?? "";
    if (revealed.get(element) === subject) continue;
    revealed.set(element, subject);
    const { top, height } = element.getBoundingClientRect();
    if (subject && (top < 0 || top + Math.min(height, ENOUGH_PX) > innerHeight))
      element.scrollIntoView({ block: height > innerHeight ? "start" : "nearest" });
  }
}
