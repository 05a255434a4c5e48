stages_tests = [
  'bounds_test.cpp',
  'branch_test.cpp',
  'chunks_test.cpp',
  'pipeline_test.cpp',
  'policies_test.cpp',
  'ready_fd_test.cpp',
  'send_from_test.cpp',
  'stopping_test.cpp',
  'weight_test.cpp',
  'workers_test.cpp',
]
test('stages', executable('stages_tests', stages_tests, dependencies: test_dep), suite: 'stages', timeout: 120)

if not meson.is_cross_build()
  test(
    'stages_type_errors',
    find_program('type_errors.sh'),
    args: cpp.cmd_array() + get_option('cpp_args'),
    suite: ['stages', 'compile'],
  )
endif
