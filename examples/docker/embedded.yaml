# The image's own configuration. A container listens beyond loopback, so it needs a token.
http:
  host: 0.0.0.0
  tokens: [{ token: "${SLUICE_TOKEN}", scopes: [read, write, admin] }]
stores:
  local:
    storage: { driver: embedded, path: /var/lib/sluice/local }
    log: { driver: embedded, path: /var/lib/sluice/local-log }
