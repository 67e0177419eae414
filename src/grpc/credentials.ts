import type { SecureContextOptions } from "node:tls";
import { ServerCredentials } from "@grpc/grpc-js";

/** TLS whose certificate can be replaced, as the library's own cannot. Open connections keep the one that they have. */
export class RenewableCredentials extends ServerCredentials {
  constructor(tls: SecureContextOptions) {
    super({}, tls);
  }

  renew(tls: SecureContextOptions): void {
    this.updateSecureContextOptions(tls);
  }

  _equals(other: ServerCredentials): boolean {
    return other === this;
  }
}
