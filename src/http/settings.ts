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
/** A part knows better than its front what became of a request that passed its deadline, and gets the time to say it. */
const PART_GRACE_MS = 5000;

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
  const { gateway, files } = config;
  const stores = chosenStores(config, duty).map(([name, { engines, workers }]) => {
    if (engines !== undefined) return [name, { engines, workers }] as const;
    throw new ConfigError(
      `stores.${name} lists no \`engines\`, which a gateway needs. Add them, or choose other Stores with --store.`,
    );
  });
  return {
    stores: new Map(stores),
    token: gateway.token,
    tls: gateway.tls && usable(readPems(gateway.tls, "gateway.tls", files), "gateway.tls"),
    ...forwarding(config),
  };
}

/** For a gateway whose engines are its own parts, which take only `token`. */
export function frontSettings(config: Config, duty: Duty, token: string): GatewaySettings {
  const settings = forwarding(config);
  return {
    ...settings,
    stores: new Map(chosenStores(config, duty).map(([name]) => [name, { engines: [], workers: [] }])),
    token,
    tls: undefined,
    requestTimeoutMs: Math.max(settings.requestTimeoutMs, config.limits.request_timeout + PART_GRACE_MS),
  };
}

function forwarding(config: Config): Omit<GatewaySettings, "stores" | "token" | "tls"> {
  const { gateway, limits } = config;
  return {
    limits: requestLimits(config),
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
