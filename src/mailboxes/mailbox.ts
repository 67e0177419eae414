/** A bounded queue whose owner takes a run from the front, and puts back what it could not finish. */
export class Mailbox<T> {
  readonly #capacity: number;
  readonly #counts: (item: T) => boolean;
  #counted = 0;
  #items: (T | undefined)[] = [];
  #head = 0;

  /** Only the items that `counts` picks take up the capacity. The others have a bound of their own. */
  constructor(capacity: number, counts: (item: T) => boolean = () => false) {
    this.#capacity = capacity;
    this.#counts = counts;
  }

  get counted(): number {
    return this.#counted;
  }

  get size(): number {
    return this.#items.length - this.#head;
  }

  /** False when the mailbox is full. */
  offer(item: T): boolean {
    if (this.#counted >= this.#capacity && this.#counts(item)) return false;
    this.push(item);
    return true;
  }

  /** For a sender that has a bound of its own, and cannot be refused. */
  push(item: T): void {
    if (this.#counts(item)) this.#counted++;
    // Most hold one item at a time, and an empty array that is pushed to makes room for seventeen.
    if (this.#items.length === 0) this.#items = [item];
    else this.#items.push(item);
  }

  *[Symbol.iterator](): Iterator<T> {
    for (let index = this.#head; index < this.#items.length; index++) yield this.#items[index] as T;
  }

  peek(): T | undefined {
    return this.#items[this.#head];
  }

  shift(): void {
    const item = this.peek();
    if (item !== undefined && this.#counts(item)) this.#counted--;
    this.#items[this.#head++] = undefined;
    if (this.#head * 2 < this.#items.length) return;
    this.#items = this.#items.slice(this.#head);
    this.#head = 0;
  }

  putBack(items: readonly T[]): void {
    if (items.length === 0) return;
    for (const item of items) if (this.#counts(item)) this.#counted++;
    if (items.length > this.#head) {
      this.#items = [...items, ...this.#items.slice(this.#head)];
      this.#head = 0;
      return;
    }
    this.#head -= items.length;
    items.forEach((item, index) => (this.#items[this.#head + index] = item));
  }
}
