/** A bounded queue whose owner takes a run from the front, and puts back what it could not finish. */
export class Mailbox<T> {
  readonly #capacity: number;
  #items: (T | undefined)[] = [];
  #head = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get size(): number {
    return this.#items.length - this.#head;
  }

  /** False when the mailbox is full. */
  offer(item: T): boolean {
    if (this.size >= this.#capacity) return false;
    this.push(item);
    return true;
  }

  /** For a sender that has a bound of its own, and cannot be refused. */
  push(item: T): void {
    // Most hold one item at a time, and an empty array that is pushed to makes room for seventeen.
    if (this.#items.length === 0) this.#items = [item];
    else this.#items.push(item);
  }

  peek(): T | undefined {
    return this.#items[this.#head];
  }

  some(matches: (item: T) => boolean): boolean {
    return this.#items.some((item) => item !== undefined && matches(item));
  }

  shift(): void {
    this.#items[this.#head++] = undefined;
    if (this.#head * 2 < this.#items.length) return;
    this.#items = this.#items.slice(this.#head);
    this.#head = 0;
  }

  putBack(items: readonly T[]): void {
    if (items.length === 0) return;
    if (items.length > this.#head) {
      this.#items = [...items, ...this.#items.slice(this.#head)];
      this.#head = 0;
      return;
    }
    this.#head -= items.length;
    items.forEach((item, index) => (this.#items[this.#head + index] = item));
  }
}
