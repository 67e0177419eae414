// The least that a Node service can spend on a request: Fastify parses it and answers.
import Fastify from "fastify";

const app = Fastify();
app.post("/v1/write", (request) => ({ results: request.body.operations.map(() => ({ status: "APPLIED" })) }));
await app.listen({ host: "127.0.0.1", port: Number(process.argv[2]) });
