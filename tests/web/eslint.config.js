import js from "@eslint/js";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  { ignores: ["**/venv"] },
  js.configs.recommended,
  // tsc finds unknown names, and knows the globals.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error", "no-shadow": "error" } },
  {
    // These files are joined into one script.
    files: ["src/**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      "no-unused-vars": ["error", { vars: "local" }],
      "no-restricted-properties": ["error", ...markup.map((property) => ({ property, message: "Names must stay text." }))],
    },
  },
];
