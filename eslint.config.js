import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import tseslint from "typescript-eslint";
import { importRules } from "./scripts/import-rules.js";

const FROM_ENVIRONMENT =
  "Take time and randomness from Environment, so that a simulation replays from its seed.";
const UNLISTED_WRITER = {
  selector:
    "NewExpression[callee.name=/^(ByteWriter|FieldNames)$/]:not(:function *, ClassBody *, CallExpression > *)",
  message: "Wrap it in reused(), since Lua's watchdog may leave it half written.",
};

export default defineConfig(
  { ignores: ["dist", "data", "coverage"] },
  { linterOptions: { reportUnusedDisableDirectives: "error" } },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "@typescript-eslint/no-unused-vars": [
        "error",
        { argsIgnorePattern: "^_", varsIgnorePattern: "^_", ignoreRestSiblings: true },
      ],
    },
  },
  {
    files: ["src/**/*.{ts,js}"],
    extends: [tseslint.configs.recommendedTypeCheckedOnly],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "@typescript-eslint/switch-exhaustiveness-check": [
        "error",
        { considerDefaultExhaustiveForUnions: true },
      ],
      // An interface may be asynchronous where one implementation has nothing to await.
      "@typescript-eslint/require-await": "off",
      "no-restricted-syntax": ["error", UNLISTED_WRITER],
    },
  },
  { files: ["src/console/**/*.js"], languageOptions: { globals: globals.browser } },
  {
    files: ["src/actors/**"],
    rules: {
      "no-restricted-globals": [
        "error",
        ...["setTimeout", "setInterval", "setImmediate", "performance", "crypto"].map((name) => ({
          name,
          message: FROM_ENVIRONMENT,
        })),
      ],
      "no-restricted-syntax": [
        "error",
        UNLISTED_WRITER,
        ...[
          "MemberExpression[object.name='Date'][property.name='now']",
          "MemberExpression[object.name='Math'][property.name='random']",
          "MemberExpression[object.name='AbortSignal'][property.name='timeout']",
          "NewExpression[callee.name='Date'][arguments.length=0]",
          "ImportDeclaration[source.value=/^node:(timers|perf_hooks)/]",
          "ImportDeclaration[source.value='node:crypto'] ImportSpecifier[imported.name=/^random/]",
        ].map((selector) => ({ selector, message: FROM_ENVIRONMENT })),
      ],
    },
  },
  importRules,
);
