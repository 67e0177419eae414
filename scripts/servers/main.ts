import { Argument, program } from "commander";
import { startShared, stopShared } from "./control.js";
import { installGoClient, installGrpcurl } from "./grpc-clients.js";
import {
  installDebezium,
  installElasticsearch,
  installKafka,
  installMongo,
  installOpenSearch,
} from "./install.js";
import { installMysql } from "./mysql.js";
import { folderOf, PORTS, runningPid, SERVER_NAMES, type ServerName } from "./shared-servers.js";

function command(name: string, description: string, action: (names: ServerName[]) => unknown): void {
  program
    .command(name)
    .description(description)
    .addArgument(new Argument("[servers...]").choices(SERVER_NAMES).default(SERVER_NAMES, "all"))
    .action(async (names: ServerName[]) => void (await action(names)));
}

program.name("npm run servers --").description("The real servers that tests and benchmarks share");

const INSTALLERS: Record<ServerName, () => Promise<string>> = {
  mongodb8: () => installMongo("8.0"),
  mongodb7: () => installMongo("7.0"),
  // The tests of sources start Debezium on this broker.
  kafka: () => installDebezium().then(installKafka),
  opensearch: installOpenSearch,
  elasticsearch: () => installElasticsearch(8),
  elasticsearch9: () => installElasticsearch(9),
};

command("fetch", "only download them", async (names) => {
  for (const name of names) {
    await INSTALLERS[name]().catch((error: Error) => program.error(`Cannot fetch ${name}: ${error.message}`));
  }
});

program
  .command("oracle")
  .description("fetch the MySQL that the tests of SQL compare views with")
  .action(async () => void (await installMysql()));

program
  .command("clients")
  .description("fetch grpcurl, and build the Go client that checks the gRPC port")
  .action(async () => void (await Promise.all([installGrpcurl(), installGoClient()])));

command("start", "fetch and start them, and leave them running", async (names) => {
  if ((await startShared(names)).length > 0) process.exitCode = 1;
});

command("stop", "stop them and remove their data", (names) => names.forEach(stopShared));

command("status", "say which of them run", (names) => {
  for (const name of names) {
    const pid = runningPid(name);
    const state = pid ? `running on port ${PORTS[name]}, pid ${pid}, in ${folderOf(name)}` : "stopped";
    console.log(`${name.padEnd(15)}${state}`);
  }
});

await program.parseAsync();
