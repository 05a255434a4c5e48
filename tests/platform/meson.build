test(
  'platform',
  executable(
    'platform_tests',
    'signal_mask_test.cpp',
    'sleep_test.cpp',
    'thread_origin_test.cpp',
    'thread_policies_test.cpp',
    'type_id_test.cpp',
    'usable_cpus_test.cpp',
    dependencies: test_dep,
  ),
  suite: 'platform',
)
