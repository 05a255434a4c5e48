flow_tests = [
  'ordered_test.cpp',
  'map_test.cpp',
  'delay_test.cpp',
  'keyed_test.cpp',
  'batch_test.cpp',
  'batch_timing_test.cpp',
  'per_worker_test.cpp',
  'retry_test.cpp',
]

test(
  'flow',
  executable('flow_tests', flow_tests, dependencies: test_dep, override_options: shared_queue_types),
  suite: 'flow',
  timeout: 120,
)
