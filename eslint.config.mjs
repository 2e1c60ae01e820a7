import { createRequire } from "node:module";

// scripts/install.sh puts the linters there.
const installed = createRequire(new URL(".peers/web/", import.meta.url));
const globals = installed("globals");

export default [
  installed("@eslint/js").configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["dashboard/**"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
  // Some of their functions run in the page.
  { files: ["tests/peers/browser/**"], languageOptions: { globals: globals.browser } },
];
