import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const NEW_KEY = ["-newkey", "rsa:2048", "-nodes"];
const EXTENSIONS = "subjectAltName=DNS:localhost,IP:127.0.0.1\nextendedKeyUsage=serverAuth,clientAuth\n";

/** A new CA and a certificate from it for loopback, good for a server or a client, as PEM text and as files. */
export function createCertificates() {
  const folder = mkdtempSync(join(tmpdir(), "sluice-certificates-"));
  const openssl = (...args: string[]) => execFileSync("openssl", args, { cwd: folder, stdio: "pipe" });
  writeFileSync(join(folder, "extensions"), EXTENSIONS);
  openssl("req", "-x509", ...NEW_KEY, "-subj", "/CN=Sluice test CA", "-keyout", "ca.key", "-out", "ca.crt");
  openssl("req", ...NEW_KEY, "-subj", "/CN=localhost", "-keyout", "server.key", "-out", "server.csr");
  openssl(
    ...["x509", "-req", "-in", "server.csr", "-extfile", "extensions", "-out", "server.crt"],
    ...["-CA", "ca.crt", "-CAkey", "ca.key", "-CAcreateserial"],
  );
  const caFile = join(folder, "ca.crt");
  const certFile = join(folder, "server.crt");
  const keyFile = join(folder, "server.key");
  return {
    ca: readFileSync(caFile, "utf8"),
    cert: readFileSync(certFile, "utf8"),
    key: readFileSync(keyFile, "utf8"),
    caFile,
    certFile,
    keyFile,
    remove: () => rmSync(folder, { recursive: true, force: true }),
  };
}
