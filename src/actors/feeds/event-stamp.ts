const STAMP = /^1\/([^/]+)\/(\d+)\/(\d+)\/([^/]+)$/;

/** The value of an event's `sluice-feed` header: who published which document, and under which epoch. */
export interface EventStamp {
  readonly feed: string;
  readonly partition: number;
  readonly epoch: number;
  readonly segment: string;
}

export function formatStamp({ feed, partition, epoch, segment }: EventStamp): Buffer {
  return Buffer.from(`1/${feed}/${partition}/${epoch}/${segment}`);
}

export function parseStamp(header: Buffer | undefined): EventStamp | undefined {
  const [, feed, partition, epoch, segment] = STAMP.exec(header?.toString() ?? "") ?? [];
  if (feed === undefined || segment === undefined) return undefined;
  return { feed, partition: Number(partition), epoch: Number(epoch), segment };
}
