import type { Assigner, GroupMember, GroupMemberAssignment } from "kafkajs";
import { kafkajs } from "./private-kafkajs.js";

const { MemberAssignment, MemberMetadata } = kafkajs.AssignerProtocol;
const NAME = "sluice-1";

/**
 * The assigner of kafkajs deals only the leader's topics, and deals them to every member. Here each member names its
 * topic and that topic's partition count. `joining` gives the count, and is called before every join.
 */
export function partitionDealer(topic: string, joining: () => number): Assigner {
  return {
    name: NAME,
    version: 0,
    protocol: () => ({
      name: NAME,
      metadata: MemberMetadata.encode({
        version: 0,
        topics: [topic],
        userData: Buffer.from(String(joining())),
      }),
    }),
    assign: ({ members }) => Promise.resolve(dealPartitions(members)),
  };
}

/** The group leader's job: each topic's partitions go round its readers. */
function dealPartitions(members: readonly GroupMember[]): GroupMemberAssignment[] {
  const readers = members
    .map(({ memberId, memberMetadata }) => {
      const subscription = MemberMetadata.decode(memberMetadata);
      const partitions = Number(subscription?.userData.toString());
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
