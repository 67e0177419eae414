import { fileURLToPath } from "node:url";
import { freePort, isListening } from "../../servers/ports.js";
import { Deployment } from "../../servers/server-process.js";
import { closedLoop } from "../closed-loop.js";
import { connectCallers, merging } from "../http-callers.js";
import { measureSluice } from "../measure-http.js";
import { openMongo } from "../mongo-dataset.js";
import { BATCHES, keysByCaller, SINGLES } from "../traffic.js";
import { type Measurement, ratio, type Settings, type Workload } from "../workload.js";

async function measureBareFastify(settings: Settings): Promise<Measurement> {
  const port = await freePort();
  const bare = await Deployment.launch("fastify", undefined, async (deployment) => {
    const args = [fileURLToPath(new URL("../bare-fastify.js", import.meta.url)), String(port)];
    const server = deployment.add({
      name: "fastify",
      program: process.execPath,
      args,
      isReady: () => isListening(port),
    });
    await server.start();
    return { pid: server.pid! };
  });
  try {
    // The dataset only gives the requests the addresses that Sluice is sent.
    await using dataset = await openMongo(0);
    using callers = await connectCallers(port, dataset, keysByCaller(SINGLES), merging());
    return {
      ...(await closedLoop("a bare Fastify route", callers, settings, { pids: [bare.pid] })),
      foreign: true,
    };
  } finally {
    await bare.stop();
  }
}

export const cpuWorkload: Workload = {
  name: "cpu",
  description: "Sluice's CPU time per counter Merge on MongoDB, against a route that only parses one",
  servers: ["mongodb8"],
  async run(settings) {
    const bare = await measureBareFastify(settings);
    const single = await measureSluice(settings, openMongo, SINGLES, { label: "one a request" });
    const batch = await measureSluice(settings, openMongo, BATCHES, { label: "one in a batch" });
    return {
      measurements: [bare, single, batch],
      figures: [
        ratio(single, bare, { goal: 2.5, atMost: true }, "cpuUs"),
        ratio(batch, bare, { goal: 0.7, atMost: true }, "cpuUs"),
      ],
    };
  },
};
