import { createRequire } from "node:module";

// scripts/install.sh puts the linters there.
const installed = createRequire(new URL(".peers/web/", import.meta.url));
const globals = installed("globals");

export default [
  installed("@eslint/js").configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["dashboard/**"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["**/*.{cjs,mjs}"], languageOptions: { globals: globals.node } },
  // Some of their functions run in the page.
  { files: ["tests/peers/browser/**"], languageOptions: { globals: globals.browser } },
  // Node wants a generator for a reporter, even one that prints nothing.
  { files: ["runner/src/shims/js/node.cjs"], rules: { "require-yield": "off" } },
  // It looks for control characters to remove them.
  { files: ["runner/src/shims/js/report.cjs"], rules: { "no-control-regex": "off" } },
];
