# Not yet built or run: see docs/install.md.
FROM node:22-bookworm-slim AS build
WORKDIR /opt/sluice
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --include=dev --no-audit --no-fund
COPY tsconfig.json ./
COPY scripts/build.js scripts/
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM node:22-bookworm-slim
ENV NODE_ENV=production
COPY --from=build /opt/sluice/package.json /opt/sluice/
COPY --from=build /opt/sluice/node_modules /opt/sluice/node_modules
COPY --from=build /opt/sluice/dist /opt/sluice/dist
COPY examples/docker/embedded.yaml /etc/sluice/sluice.yaml
RUN ln -s /opt/sluice/dist/cli/main.js /usr/local/bin/sluice && install -d -o node -g node /var/lib/sluice
USER node
WORKDIR /var/lib/sluice
VOLUME /var/lib/sluice
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=30s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:8080/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
ENTRYPOINT ["sluice"]
CMD ["serve", "--config", "/etc/sluice/sluice.yaml"]
