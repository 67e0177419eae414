// Which layer may import which is ESLint's job (scripts/import-rules.js). This finds the cycles within a layer.
export default {
  forbidden: [
    { name: "no-file-cycle", severity: "error", from: {}, to: { circular: true } },
    {
      name: "no-cycle-between-folders-of-actors",
      severity: "error",
      scope: "folder",
      from: { path: "^src/actors/" },
      to: { path: "^src/actors/", circular: true },
    },
  ],
  options: {
    includeOnly: "^src/",
    // An import of types alone counts too.
    tsPreCompilationDeps: true,
  },
};
