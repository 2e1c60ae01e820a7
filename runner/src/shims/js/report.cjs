// What the reporters share: the selection, and JUnit XML whose ids start with the file's path in the checkout.
const fs = require('fs');
const path = require('path');

// Set only under Landlock, where paths are the real ones.
const folder = process.env.TOMTE_FOLDER || '';
const lines = (name) => (process.env[name] || '').split('\n').filter(Boolean);
const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
const files = lines('TOMTE_ONLY_FILES');
// Whole files are the safer choice: a test may need those before it. In an id, a space stands for any control character.
const names = files.length ? [] : lines('TOMTE_ONLY_TESTS');
const pattern = names.map((name) => `(?:${literal(name).replace(/ /g, '[\\x00-\\x20]')})`).join('|');

const escape = (text) =>
  text.replace(/[\x00-\x08\x0b-\x1f\ufffe\uffff]/g, '?').replace(/[<>&"]/g, (sign) => `&#${sign.charCodeAt(0)};`);

// The first frame left tells whether the test or the code under test raised the error.
const plain = (detail) =>
  detail.replace(/\x1b\[[0-9;]*m/g, '').replace(/^\s*at .*(node_modules\/|node:|\/shims\/js\/).*\n?/gm, '');

function element({ file, titles = [], status, detail = '' }) {
  const id = [...(file ? [path.relative(`${folder || '/tomte'}/repo`, file)] : []), ...titles].join('::');
  const text = escape(plain(detail));
  const outcome = {
    passed: '',
    skipped: '<skipped/>',
    failed: `<failure>${text}</failure>`,
    unloaded: `<error message="collection failure">${text}</error>`,
  }[status];
  return `<testcase name="${escape(id.replace(/[\x00-\x1f]/g, ' '))}">${outcome}</testcase>\n`;
}

// A file of its own, because a workspace's packages run side by side and would mix their reports in a pipe.
const destination = `${folder}/tmp/tomte-${process.pid}-${process.hrtime.bigint()}.xml`;

function write(cases) {
  // Runners call a test skipped that was only not selected.
  const asked = ({ status, titles }) => status !== 'skipped' || new RegExp(pattern).test(titles.join(' '));
  fs.writeFileSync(destination, `<testsuite>\n${cases.filter(asked).map(element).join('')}</testsuite>\n`);
}

function describe(error) {
  const { message = String(error), stack = '' } = Object(error);
  return String(stack).includes(message) ? String(stack) : `${message}\n${stack}`;
}

module.exports = { files, pattern, literal, write, describe };
