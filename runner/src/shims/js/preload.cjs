// Loaded into each Node process of a proof. In Vitest and Jest it rewrites the command line.
const fs = require('fs');
const path = require('path');
const { files, pattern, literal } = require('./report.cjs');

// Drops `flags`, and `options` with the word after them if that fits.
function without(args, flags, options) {
  const kept = [];
  for (let at = 0; at < args.length; at++) {
    const name = args[at].split('=')[0];
    const value = options.get(name) || (flags.includes(name) && /^(true|false)$/);
    if (!value) kept.push(args[at]);
    else if (name === args[at] && value.test(args[at + 1] || '-')) at++;
  }
  return kept;
}

const [NUMBER, WORD] = [/^\d+$/, /^[^-]/];
const has = (args, option) => args.some((arg) => option.test(arg));
const byName = (args) =>
  pattern && !has(args, /^(-t|--test-?name-?pattern)(=|$)/i) ? [`--testNamePattern=${pattern}`] : [];
// Part of a suite may be empty, and misses any threshold of coverage.
const selective = files.length > 0 || pattern !== '';
const lenient = selective ? ['--passWithNoTests', '--no-coverage'] : [];
const strict = selective ? ['--passWithNoTests', '--coverage', '--no-coverage', '--collectCoverage'] : [];

function jest(given, rest) {
  const flags = ['-u', '--updateSnapshot', '--update-snapshot', '--watch', '--watchAll', '--ci', '--no-ci'];
  const partial = ['-o', '--onlyChanged', '-f', '--onlyFailures', '--lastCommit'];
  const options = new Map([['-b', NUMBER], ['--bail', NUMBER], ['--reporters', WORD], ['--changedSince', WORD]]);
  const args = without(given, [...flags, ...partial, ...strict], options);
  const only = has(args, /^--(runTestsByPath|findRelatedTests)/) ? [] : files.map(literal);
  const reporters = ['--reporters=default', `--reporters=${__dirname}/jest.cjs`];
  return [...only, ...args, ...byName(args), ...lenient, ...reporters, '--ci', '--bail=0', ...rest];
}

function vitest(given, rest) {
  if (['bench', 'list', 'init'].includes(given[0])) return [...given, ...rest];
  const options = new Map([['--bail', NUMBER], ['--reporter', WORD], ['--changed', WORD]]);
  const args = without(given, ['-u', '--update', '-w', '--watch', '--no-watch', '--run', '--ui', ...strict], options);
  const command = args.findIndex((arg) => ['run', 'watch', 'dev'].includes(arg));
  const start = args[0] === 'related' ? [] : ['run', ...files];
  if (command === 0 || (command > 0 && !/^--(mode|project|dir|root)$/.test(args[command - 1]))) args.splice(command, 1);
  const reporters = ['--reporter=default', `--reporter=${__dirname}/vitest.mjs`];
  return [...start, ...args, ...byName(args), ...lenient, ...reporters, '--run', '--no-update', '--bail=0', ...rest];
}

// Tests that start a runner themselves get the real one.
function leave() {
  process.env.NODE_OPTIONS = (process.env.NODE_OPTIONS || '').replace(`--require=${__filename}`, '');
  process.env.PATH = (process.env.PATH || '').split(':').filter((dir) => dir !== path.dirname(__dirname)).join(':');
}

function main(script) {
  const runner = /\/jest(-cli)?\/bin\/jest\.js$/.test(script) ? jest : /\/vitest\/vitest\.mjs$/.test(script) && vitest;
  if (runner) {
    // `pnpm test -- x` hands its separator on.
    const args = process.argv.splice(2);
    const rest = args.includes('--') ? args.splice(args.indexOf('--')) : [];
    process.argv.push(...runner(args, rest));
    leave();
  } else if (process.env.NODE_TEST_CONTEXT) {
    // Node finds its test files as in a full run, and starts a process for each.
    if (files.length && !files.includes(script)) process.exit(0);
    leave();
  } else if (/\/pnpm\.[cm]?js$/.test(script)) {
    Object.assign(process.env, { npm_config_bail: 'false', pnpm_config_bail: 'false' });
  }
}

if (require('worker_threads').isMainThread && fs.existsSync(process.argv[1] || '')) {
  main(fs.realpathSync(process.argv[1]));
}
