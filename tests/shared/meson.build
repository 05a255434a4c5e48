sources = ['executor_test.cpp', 'lifetime_test.cpp', 'reports_test.cpp', 'sharing_test.cpp']
test(
  'shared',
  executable('shared_tests', sources, dependencies: test_dep, override_options: shared_queue_types),
  suite: 'shared',
  timeout: 120,
)
