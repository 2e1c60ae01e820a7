// A reporter for Vitest.
import report from './report.cjs';

const details = (errors) => errors.map((error) => [report.describe(error), error.diff || ''].join('\n')).join('\n');
const errorsOf = (task) => (task.result?.state === 'fail' && task.result.errors) || [];

// `inherited` are the errors of the hooks around a task.
function cases(file, task, titles, inherited) {
  const errors = [...inherited, ...errorsOf(task)];
  if (task.tasks) return task.tasks.flatMap((inner) => cases(file, inner, [...titles, inner.name], errors));
  const state = task.result?.state;
  // Vitest calls a test skipped whose `beforeAll` threw.
  const failed = state === 'fail' || errors.length > 0;
  const status = failed ? 'failed' : state === 'pass' && !task.fails ? 'passed' : 'skipped';
  return [{ file, titles, status, detail: details(errors) }];
}

function ofFile(task) {
  const tests = cases(task.filepath, task, task.projectName ? [task.projectName] : [], []);
  const broken = task.result?.state === 'fail' && !tests.some(({ status }) => status === 'failed');
  return broken ? [...tests, { file: task.filepath, status: 'unloaded', detail: details(errorsOf(task)) }] : tests;
}

export default class {
  // Up to Vitest 3.
  onFinished(files = [], unhandled = []) {
    const stray = (error) => ({ file: error.VITEST_TEST_PATH, status: 'unloaded', detail: details([error]) });
    report.write([...files.flatMap(ofFile), ...unhandled.filter((error) => error?.VITEST_TEST_PATH).map(stray)]);
  }

  onTestRunEnd(modules, unhandled) {
    this.onFinished(modules.map(({ task }) => task), unhandled);
  }
}
