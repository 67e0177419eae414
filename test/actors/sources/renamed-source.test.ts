import { expect, it } from "vitest";
import { runSluice } from "../../../scripts/servers/sluice.js";
import { ADD, serve, uriOf } from "../../http/harness.js";
import { describeOn } from "../../support/servers.js";
import { folderWith, kafkaTopics } from "../stream-rig.js";

describeOn(["kafka"], "a renamed source", () => {
  it("stops, and goes on from its former group by one command", async () => {
    const kafka = await kafkaTopics();
    await kafka.create("in", 2);
    const folder = folderWith({});
    const local = {
      storage: { driver: "embedded", path: `${folder}/store` },
      log: { driver: "embedded", path: `${folder}/log`, partitions: 1 },
    };
    const deploy = (name, uri) => {
      const source = { ...kafka.reader("in"), group: kafka.name(name), uri, action: "merge", program: "add" };
      return serve({
        stores: { local },
        programs: folderWith({ "add.lua": ADD }),
        sources: { [name]: source },
      });
    };
    const clicks = (value) => Array.from({ length: 10 }, (_, n) => [`e${n}`, value]);

    await kafka.send("in", clicks({ id: "a", user: "a", n: 1 }));
    const first = await deploy("in", uriOf("{value.id}"));
    await kafka.drained("in");
    await first.stop();
    await kafka.send("in", clicks({ user: "a", n: 1 }));

    const renamed = await deploy("taps", uriOf("{value.user}"));
    const causes = async () =>
      (await renamed.get("/v1/actors/partitions")).body.partitions.flatMap(
        ({ stopped }) => stopped?.cause ?? [],
      );
    await expect.poll(causes).toEqual(["another_group", "another_group"]);
    const order = ["local", "--source", "taps", "--partition", "all", "--continue-from", kafka.name("in")];
    const resume = () => runSluice(["partition", "resume", ...order, "--url", renamed.url]);
    expect(await resume()).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/Partition 0 .*\nPartition 1 /),
    });
    await expect.poll(() => renamed.read(uriOf("a"))).toMatchObject([{ document: { n: 20 } }]);
    expect(await resume()).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("No such partition has stopped"),
    });
  });
});
