import { createSecureContext, type SecureContextOptions } from "node:tls";
import { ConfigError } from "../config/config-error.js";
import { readPems } from "../config/connections.js";
import type { Config } from "../config/schema.js";
import { chosenStores, type Duty } from "../service/wiring/plan.js";
import { requestLimits } from "../service/wiring/settings.js";
import type { GatewaySettings } from "./gateway/gateway.js";
import type { ServerSettings } from "./server.js";

/** Room in an engine's answer for all that is not a document. */
const RESULT_BYTES = 64 * 1024;

export function serverSettings({ http, limits, files }: Config): ServerSettings {
  const tls = http.tls && {
    cert: files.readPem(http.tls.cert_file, "http.tls.cert_file"),
    key: files.readPem(http.tls.key_file, "http.tls.key_file"),
    passphrase: http.tls.passphrase,
  };
  return {
    host: http.host,
    port: http.port,
    allowedHosts: http.allowed_hosts,
    maxRequestBytes: limits.max_request_bytes,
    maxTransferBytes: http.max_transfer_bytes,
    tls: tls && usable(tls, "http.tls"),
    maxConnections: http.max_connections,
    transferTimeoutMs: http.transfer_timeout,
    keepAliveTimeoutMs: http.keep_alive_timeout,
  };
}

export function gatewaySettings(config: Config, duty: Duty): GatewaySettings {
  const { gateway, limits, files } = config;
  const stores = chosenStores(config, duty).map(([name, { engines, workers }]) => {
    if (engines !== undefined) return [name, { engines, workers }] as const;
    throw new ConfigError(
      `stores.${name} lists no \`engines\`, which a gateway needs. Add them, or choose other Stores with --store.`,
    );
  });
  return {
    stores: new Map(stores),
    limits: requestLimits(config),
    token: gateway.token,
    tls: gateway.tls && usable(readPems(gateway.tls, "gateway.tls", files), "gateway.tls"),
    connectTimeoutMs: gateway.connect_timeout,
    requestTimeoutMs: gateway.request_timeout,
    probeIntervalMs: gateway.probe_interval,
    maxBytesInFlight: gateway.max_bytes_in_flight,
    maxAnswerDocumentBytes: limits.max_answer_bytes,
    maxAnswerBytes: limits.max_answer_bytes + limits.max_operations * RESULT_BYTES,
  };
}

function usable<Options extends SecureContextOptions>(tls: Options, key: string): Options {
  try {
    createSecureContext(tls);
    return tls;
  } catch (error) {
    throw new ConfigError(`${key}: the certificate and key cannot be used: ${(error as Error).message}`);
  }
}
