core_tests = [
  'sending_test.cpp',
  'receiving_test.cpp',
  'control_test.cpp',
  'options_test.cpp',
  'faults_test.cpp',
  'promises_outcome_test.cpp',
  'promises_threads_test.cpp',
  'promises_resources_test.cpp',
  'promises_items_test.cpp',
  'policies_test.cpp',
  'spellings_test.cpp',
  'thread_pool_test.cpp',
  'segmented_queue_test.cpp',
  'backoff_lock_test.cpp',
  'containers_test.cpp',
  'handing_back_test.cpp',
  'stalls_test.cpp',
]

test(
  'core',
  executable('core_tests', core_tests, dependencies: test_dep, override_options: shared_queue_types),
  suite: 'core',
  timeout: 120,
)
