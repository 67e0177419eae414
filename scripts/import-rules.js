/** What each folder of `src` may import besides itself. */
const LAYERS = {
  cli: [
    "http",
    "grpc",
    "testing",
    "service",
    "config",
    "sql",
    "client",
    "actors",
    "mailboxes",
    "storage",
    "lua",
    "model",
  ],
  http: ["service", "config", "actors", "mailboxes", "storage", "lua", "model"],
  grpc: ["service", "config", "actors", "mailboxes", "storage", "lua", "model"],
  testing: ["service", "config", "sql", "actors", "mailboxes", "storage", "lua", "model"],
  service: ["config", "sql", "actors", "mailboxes", "storage", "lua", "model"],
  config: ["actors", "mailboxes", "storage", "lua", "model"],
  sql: ["actors", "mailboxes", "storage", "lua", "model"],
  actors: ["mailboxes", "storage", "lua", "model"],
  mailboxes: ["model"],
  storage: ["model"],
  lua: ["model"],
  client: ["model"],
  model: [],
};

/** The only folders that may import each driver package. */
const DRIVERS = {
  mongodb: ["storage/mongodb"],
  "@elastic/[^/]+": ["storage/search"],
  kafkajs: ["mailboxes/kafka"],
  lmdb: ["storage/embedded", "mailboxes/embedded"],
  "fengari|wasmoon": ["lua"],
  fastify: ["http"],
};

const ADAPTERS = Object.values(DRIVERS)
  .flat()
  .filter((folder) => folder.includes("/"));

function restrictionsFor(folder) {
  const [layer] = folder.split("/");
  const upward = Object.keys(LAYERS).filter((other) => other !== layer && !LAYERS[layer].includes(other));
  const restrictions = [
    { regex: "^(\\.\\./)+(test|scripts|examples)/", message: "The product imports only from src." },
    ...upward.map((other) => ({
      regex: `^(\\.\\./)+(src/)?${other}/`,
      message: `Imports run one way: ${layer} may not import ${other}.`,
    })),
    ...Object.entries(DRIVERS)
      .filter(([, homes]) => !homes.includes(folder))
      .map(([driver, homes]) => ({
        regex: `^(${driver})(/|$)`,
        message: `This driver belongs in ${homes.map((home) => `src/${home}`).join(" and ")}.`,
      })),
  ];
  if (["actors", "http", "grpc", "sql"].includes(layer)) {
    const regex = `^(\\.\\./)+(${ADAPTERS.join("|")})/`;
    restrictions.push({
      regex,
      message: "Only the configuration chooses an adapter. Use the Store or Log interface.",
    });
  }
  return restrictions;
}

/** ESLint's own rule overlooks `import()`, as an expression and as a type. */
const rule = {
  meta: { type: "problem", schema: [{ type: "array" }] },
  create(context) {
    const check = ({ source }) => {
      if (typeof source?.value !== "string") return;
      const broken = context.options[0].find(({ regex }) => new RegExp(regex).test(source.value));
      if (broken) context.report({ node: source, message: broken.message });
    };
    return {
      "ImportDeclaration, ImportExpression, TSImportType, ExportNamedDeclaration, ExportAllDeclaration":
        check,
    };
  },
};

const plugins = { sluice: { rules: { imports: rule } } };

/** An adapter's entry comes after its layer's, and so replaces it. */
export const importRules = [...Object.keys(LAYERS), ...ADAPTERS].map((folder) => ({
  files: [`src/${folder}/**/*.{ts,js}`],
  plugins,
  rules: { "sluice/imports": ["error", restrictionsFor(folder)] },
}));
