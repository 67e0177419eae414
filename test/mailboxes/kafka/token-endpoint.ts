import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

const part = (value: object): string => Buffer.from(JSON.stringify(value)).toString("base64url");

/** An OAuth token endpoint (RFC 6749, section 4.4). Its tokens are unsigned, as a broker's default validator takes them. */
export async function startTokenEndpoint() {
  const endpoint = { issued: 0, down: false, lifeSeconds: 3600, expiresIn: 3600 };
  const answer = (authorization = "", form: URLSearchParams): [number, object] => {
    if (endpoint.down) return [503, {}];
    const [id, secret] = atob(authorization.slice("Basic ".length)).split(":").map(decodeURIComponent);
    if (secret !== "secret: +/é") return [401, { error: "invalid_client", error_description: secret }];
    if (form.get("grant_type") !== "client_credentials") return [400, { error: "unsupported_grant_type" }];
    const iat = Date.now() / 1000;
    const claims = {
      sub: id,
      scope: form.get("scope"),
      iat,
      exp: iat + endpoint.lifeSeconds,
      jti: ++endpoint.issued,
    };
    return [
      200,
      { access_token: `${part({ alg: "none" })}.${part(claims)}.`, expires_in: endpoint.expiresIn },
    ];
  };
  const server = createServer((request, response) => {
    void text(request).then((form) => {
      const [status, body] = answer(request.headers.authorization, new URLSearchParams(form));
      response.writeHead(status, { connection: "close" }).end(JSON.stringify(body));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const sasl = {
    mechanism: "oauthbearer",
    tokenUrl: `http://127.0.0.1:${server.address().port}/token`,
    clientId: "sluice",
    clientSecret: "secret: +/é",
    scope: "kafka",
    extensions: { logicalCluster: "lkc-1" },
  } as const;
  return Object.assign(endpoint, { sasl });
}
