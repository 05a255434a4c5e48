sources = [
  'coroutine_test.cpp',
  'executor_test.cpp',
  'future_test.cpp',
  'helping_test.cpp',
  'lifetime_test.cpp',
  'loops_test.cpp',
  'waiting_test.cpp',
  'work_stealing_test.cpp',
]
test('executor', executable('executor_tests', sources, dependencies: test_dep), suite: 'executor', timeout: 300)
