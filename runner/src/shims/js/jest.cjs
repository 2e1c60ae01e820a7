// A reporter for Jest.
const { write, describe } = require('./report.cjs');

function cases({ testFilePath: file, testExecError, testResults, displayName }) {
  const project = displayName ? [displayName.name] : [];
  const tests = testResults.map((test) => ({
    file,
    titles: [...project, ...test.ancestorTitles, test.title],
    status: test.status === 'failed' || (test.status === 'passed' && !test.failing) ? test.status : 'skipped',
    detail: test.failureMessages.join('\n'),
  }));
  return testExecError ? [...tests, { file, status: 'unloaded', detail: describe(testExecError) }] : tests;
}

module.exports = class {
  onRunComplete(_contexts, { testResults }) {
    write(testResults.flatMap(cases));
  }
};
