import kafkajs from "kafkajs";
import { incarnationOf, type TopicMetadata } from "./topic-metadata.js";

const { MemberAssignment, MemberMetadata } = kafkajs.AssignerProtocol;

/** The subscription names the topic as this member sees it, so that a join after a change starts a rebalance. */
export function groupProtocol(topic: TopicMetadata): { name: string; metadata: Buffer } {
  const userData = Buffer.from(shapeOf(topic));
  return {
    name: "sluice-1",
    metadata: MemberMetadata.encode({ version: 0, topics: [topic.name], userData }),
  };
}

/** When this changes, the partitions must be dealt again. It ends with their count. */
export function shapeOf(topic: TopicMetadata): string {
  return `${incarnationOf(topic)}/${topic.leaders.length}`;
}

/** The group leader's job: each topic's partitions go round its readers. Other members are given no list. */
export function dealPartitions(
  members: readonly { memberId: string; memberMetadata: Buffer }[],
): { memberId: string; memberAssignment: Buffer }[] {
  const readers = members
    .map(({ memberId, memberMetadata }) => {
      const subscription = MemberMetadata.decode(memberMetadata);
      const partitions = Number(subscription?.userData.toString().split("/").at(-1));
      return { memberId, topic: subscription?.topics[0] ?? "", partitions };
    })
    .sort((a, b) => (a.memberId < b.memberId ? -1 : 1));
  return readers.map((reader) => {
    const peers = readers.filter(({ topic }) => topic === reader.topic);
    const all = Array.from(
      { length: Math.max(...peers.map((peer) => peer.partitions)) },
      (_, index) => index,
    );
    const assignment = {
      [reader.topic]: all.filter((partition) => peers[partition % peers.length] === reader),
    };
    const memberAssignment = MemberAssignment.encode({ version: 0, assignment, userData: Buffer.alloc(0) });
    return { memberId: reader.memberId, memberAssignment };
  });
}

export function dealtPartitions(memberAssignment: Buffer, topic: string): number[] {
  return MemberAssignment.decode(memberAssignment)?.assignment[topic] ?? [];
}
