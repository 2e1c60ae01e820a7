// A reporter for `node --test`. Node's own JUnit XML does not say which file a test is in.
const path = require('path');
const { fileURLToPath } = require('url');
const { files, write, describe } = require('./report.cjs');

module.exports = async function* (events) {
  const [cases, open] = [[], []];
  for await (const { type, data } of events) {
    if (type === 'test:start') open.splice(data.nesting, Infinity, data.name);
    if (type !== 'test:pass' && type !== 'test:fail') continue;
    const { error, type: kind } = data.details;
    // These are told by the tests inside them.
    if (error ? error.failureType === 'subtestsFailed' : kind === 'suite') continue;
    const file = data.file?.startsWith('file:') ? fileURLToPath(data.file) : data.file;
    const status = data.skip || data.todo ? 'skipped' : error ? 'failed' : 'passed';
    const detail = error ? describe(error.cause ?? error) : '';
    if (data.nesting > 0 || path.resolve(data.name) !== file) {
      cases.push({ file, titles: [...open.slice(0, data.nesting), data.name], status, detail });
    } else if (!files.length || files.includes(file)) {
      // A plain script, or a file that crashed.
      cases.push({ titles: [file], status, detail });
    }
  }
  write(cases);
};
